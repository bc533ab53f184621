"""Parsing of --where conditions."""

import re
from typing import NamedTuple

from fcaudit.base.errors import InputError


class FilterCondition(NamedTuple):
    """A row filter. `column` is not yet resolved, and `value` is not yet cast to its type."""

    column: str
    operator: str
    value: str

    @classmethod
    def from_text(cls, text: str) -> FilterCondition:
        """Parse `text`, such as "lag<=4", and remove any quotes around the value.

        Raises InputError if the operator or the value is missing.
        """
        match = re.fullmatch(r"(.+?)(!=|<=|>=|==|=|<|>)(.*)", text, re.DOTALL)
        if not match or not match[3].strip():
            raise InputError(
                f"--where cannot read '{text}'.",
                "Write COL=VALUE, or use != < <= > >= in quotes, as in 'lag<=4'.",
            )
        column, operator, value = match.groups()
        return cls(
            column=column.strip(),
            operator=operator.replace("==", "="),
            value=re.sub(r"^([\"'])(.*)\1$", r"\2", value.strip()),
        )

    def __str__(self) -> str:
        return f"--where {self.column}{self.operator}{self.value}"
