"""Delta tables with a log written directly, since deltalake cannot write every reader feature."""

import base64
import json
import struct
import zlib
from pathlib import Path
from urllib.parse import quote
from uuid import UUID

import polars as pl

DELETION_VECTOR_MAGIC = 1681511377
ROARING_COOKIE = 12346
COLUMN_TYPES = {"sku": "string", "store": "string", "actual": "long", "forecast": "double"}


def _write_deletion_vector(directory, row_indices):
    """Write a vector that deletes the sorted `row_indices`, and return its descriptor."""
    count = len(row_indices)
    bitmap = struct.pack("<iqi", DELETION_VECTOR_MAGIC, 1, 0)
    bitmap += struct.pack(f"<IIHHI{count}H", ROARING_COOKIE, 1, 0, count - 1, 16, *row_indices)
    identifier = UUID(int=1)
    content = b"\1" + len(bitmap).to_bytes(4) + bitmap + zlib.crc32(bitmap).to_bytes(4)
    Path(directory, f"deletion_vector_{identifier}.bin").write_bytes(content)
    return {
        "storageType": "u",
        "pathOrInlineDv": base64.z85encode(identifier.bytes).decode(),
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": count,
    }


def _write_partition(directory, store, forecasts):
    """Write one file with Int32 measures, and return its `add` action."""
    relative_path = f"store={quote(store)}/0.parquet"
    path = Path(directory, relative_path)
    path.parent.mkdir(parents=True)
    rows = pl.DataFrame(
        {"sku": list("abcd"[: len(forecasts)]), "actual": 100, "forecast": forecasts}
    )
    rows.cast({"actual": pl.Int32, "forecast": pl.Int32}).write_parquet(path)
    return {
        "path": quote(relative_path, safe="/="),
        "partitionValues": {"store": store},
        "size": path.stat().st_size,
        "modificationTime": 0,
        "dataChange": True,
        "stats": json.dumps({"numRecords": len(forecasts)}),
    }


def write_delta_log_table(
    directory, features=(), configuration=None, widened_type="long", *, has_vector=True
):
    """Write a table at `directory` with three live rows, whose WAPE is 10%, and two deleted rows.

    Without `has_vector`, the deleted rows are not in the files.
    `features` are further reader features. `actual` was widened from integer to `widened_type`.
    """
    files = [
        _write_partition(directory, "Köln Süd", [900, 110, 700, 90] if has_vector else [110, 90]),
        _write_partition(directory, "Bonn", [110]),
    ]
    if has_vector:
        files[0]["deletionVector"] = _write_deletion_vector(directory, [0, 2])
    fields = [
        {"name": name, "type": type_name, "nullable": True, "metadata": {}}
        for name, type_name in (COLUMN_TYPES | {"actual": widened_type}).items()
    ]
    if "typeWidening" in features:
        changes = [{"fromType": "integer", "toType": widened_type}]
        fields[2]["metadata"] = {"delta.typeChanges": changes}
    if "columnMapping" in features:
        for index, field in enumerate(fields, 1):
            field["metadata"] = {
                "delta.columnMapping.id": index,
                "delta.columnMapping.physicalName": field["name"],
            }
    all_features = ["deletionVectors", *features]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": all_features, "writerFeatures": all_features}
    metadata = {
        "id": str(UUID(int=2)),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": ["store"],
        "configuration": configuration or {},
    }
    actions = [{"protocol": protocol}, {"metaData": metadata}, *({"add": file} for file in files)]
    log_path = Path(directory, "_delta_log", f"{0:020}.json")
    log_path.parent.mkdir()
    log_path.write_text("\n".join(map(json.dumps, actions)))
    return directory
