"""Writing a column into an array, at the indices in another column."""

from typing import Any

import polars as pl

from fcaudit.engine import planner
from fcaudit.engine.table import PartitionedFrame

RECEIPT_SCHEMA = {"row_count": pl.Int64}


def scatter_values(table: PartitionedFrame, index: pl.Expr, value: str, array: Any) -> int:
    """Write the `value` of each row of `table` into the NumPy `array`, at the row's `index`.

    Returns the number of rows. The indices must be within bounds and not null. Of several rows with
    one index, any may be written last. A null value is written as NaN.
    """
    cells = table.select(index=index.cast(pl.Int64), value=value)

    def write_batch(batch: pl.DataFrame) -> pl.DataFrame:
        # A batch only assigns elements, so a repeated call changes nothing.
        array[batch["index"].to_numpy()] = batch["value"].to_numpy()
        return pl.DataFrame({"row_count": [batch.height]}, RECEIPT_SCHEMA)

    if table.executor.is_out_of_core:
        # The tasks may run in other processes, which cannot write to `array`.
        receipts = list(map(write_batch, cells.collect_partitions(pl.LazyFrame.collect)))
    else:
        with pl.Config(streaming_chunk_size=planner.LONG_CHUNK_ROWS):
            receipts = [
                rows.map_batches(write_batch, schema=RECEIPT_SCHEMA, streamable=True).collect()
                for rows in cells.partitions
            ]
    return int(pl.concat(receipts).sum().item())
