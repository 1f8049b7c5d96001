"""The one error tree. Each error has a stable `code`; the service maps classes to statuses."""

from typing import Any, NamedTuple


class VermisError(Exception):
    """`detail` says what was wrong and what to send instead. `extra` joins the reply as further fields."""

    code = "error"

    def __init__(self, detail: str, *, code: str | None = None, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.extra = extra


class InvalidInput(VermisError):
    code = "invalid_input"


class RowError(InvalidInput):
    """One row is at fault. `index` counts from 0 in its block; the service puts the row number in front."""

    code = "invalid_row"

    def __init__(self, detail: str, index: int = 0, *, code: str | None = None) -> None:
        super().__init__(detail, code=code)
        self.index = index

    def shifted(self, rows: int) -> "RowError":
        """The same error, counted from `rows` rows earlier."""
        return RowError(self.detail, self.index + rows, code=self.code)


class LimitExceeded(InvalidInput):
    """A spec or its data would outgrow a limit. `detail` names the setting."""

    code = "limit_exceeded"


class TooLarge(VermisError):
    """A body is past a size limit. `detail` names the setting."""

    code = "too_large"


class UnsupportedFormat(VermisError):
    code = "unsupported_media_type"


class NotFound(VermisError):
    code = "not_found"


class Conflict(VermisError):
    code = "conflict"


class Unavailable(VermisError):
    """The store cannot do this now. Nothing changed."""

    code = "unavailable"


class Cancelled(VermisError):
    """Whoever asked for the work has left."""

    code = "cancelled"


class Notice(NamedTuple):
    """One entry of a reply's `warnings`. It explains a right answer."""

    code: str
    detail: str


def require(condition: object, what: str) -> None:
    """Refuse stored state that fails a check: compiled loops trust shapes and indices."""
    if not condition:
        raise InvalidInput(f"The model file is inconsistent: {what}.", code="invalid_model_file")
