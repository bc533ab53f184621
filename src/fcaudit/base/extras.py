"""Checks for optional dependencies."""

from importlib.util import find_spec

from fcaudit.base.errors import InputError

MODULES_BY_EXTRA = {
    "html": ("jinja2",),
    "plot": ("matplotlib",),
    "s3": ("obstore", "boto3"),
    "gcs": ("obstore",),
    "azure": ("obstore",),
    "delta": ("deltalake",),
    "iceberg": ("pyiceberg", "polars_iceberg"),
    "postgresql": ("adbc_driver_postgresql",),
    "sqlite": ("adbc_driver_sqlite",),
    "duckdb": ("duckdb",),
}


def require_extra(extra: str, needed_by: str) -> None:
    """Raise InputError, naming the feature `needed_by`, if a module of `extra` is not installed."""
    if not all(map(find_spec, MODULES_BY_EXTRA[extra])):
        raise InputError(
            f"{needed_by} needs packages that are not installed.",
            f"Install fcaudit[{extra}]: in its source directory, run pip install '.[{extra}]'.",
        )
