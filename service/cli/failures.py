"""How a command fails: one line on standard error, and an exit code."""

import contextlib
import sys
from collections.abc import Iterator

from algorithms.numerics.errors import VermisError

REFUSED, USAGE, UNREACHABLE, INTERRUPTED, BROKEN_PIPE = 1, 2, 3, 130, 141
_OPTIONS = {
    **{f"?{name}=": f"--{name}" for name in ("target", "ignore", "weight", "id", "sheet", "keep")},
    "`kinds`": "--kinds",
    "?replace=true": "--replace",
    "?on_error=skip": "--on-error skip",
    " With curl, use --data-binary: -d strips line ends.": "",
}


class Misuse(VermisError):
    code = "usage"


class Unreachable(VermisError):
    code = "unreachable"


class Refused(VermisError):
    """The service answered with an error. `extra` holds the rest of its problem, `status` included."""


def exit_code(error: VermisError) -> int:
    return USAGE if isinstance(error, Misuse) else UNREACHABLE if isinstance(error, Unreachable) else REFUSED


def in_options(detail: str) -> str:
    """The service's advice, in this command's terms."""
    for parameter, option in _OPTIONS.items():
        detail = detail.replace(parameter, option)
    return detail


def printable(text: str) -> str:
    """Spell out control characters, so that a name from the data cannot drive the terminal."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def tell(message: str) -> None:
    """Say something beside the output."""
    print(printable(message), file=sys.stderr, flush=True)


@contextlib.contextmanager
def needing(extra: str, *packages: str) -> Iterator[None]:
    """Explain a failure to import one of an optional extra's packages."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in packages:
            raise
        raise VermisError(
            f"This needs the {extra} extra. In the project's folder, run: pip install '.[{extra}]'",
            code="extra_missing",
        ) from None
