"""The error of a join for which the tables lack a common id."""

from fcaudit.base.errors import InputError


class UnmatchedIdError(InputError):
    """Two tables cannot be joined by the ids that have equal names."""


class UnmatchedVariantsError(UnmatchedIdError):
    """The forecasts' ids in `column_names` separate several forecasts of each actual."""

    def __init__(self, problem: str, column_names: list[str]) -> None:
        super().__init__(problem)
        self.column_names = column_names
