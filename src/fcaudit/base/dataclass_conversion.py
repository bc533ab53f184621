"""Conversion between dataclasses, for pipeline stages that each subclass the previous one."""

from dataclasses import fields
from typing import Any


def convert_dataclass[Target](source: Any, target_type: type[Target], **overrides: Any) -> Target:
    """Return a `target_type` with the fields that it shares with `source`, and `overrides`."""
    shared_values = {
        field.name: getattr(source, field.name)
        for field in fields(target_type)  # type: ignore[arg-type]
        if hasattr(source, field.name)
    }
    return target_type(**shared_values | overrides)
