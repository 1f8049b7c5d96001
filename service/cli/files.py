"""Files in and out, a piece at a time."""

import contextlib
import hashlib
import os
import secrets
import stat
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

from algorithms.numerics.errors import InvalidInput
from service.cli.display import Stage, progress
from service.cli.failures import Misuse
from service.formats.media_types import MEDIA_TYPES, format_of

_PIECE = 1 << 20
_BY_FIRST_BYTES = {b"{": "ndjson", b"[": "json", b"PAR1": "parquet", b"ARROW1": "arrow", b"\xff\xff\xff\xff": "arrow"}


class Source:
    """A file, which can be sent again, or a pipe, which cannot and may never end."""

    def __init__(self, file: BufferedReader, is_standard_input: bool = False) -> None:
        self._file = file
        status = os.fstat(file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) and not is_standard_input else None
        self.media_type = "application/octet-stream"
        self.closing = contextlib.ExitStack()

    def guess_format(self) -> str:
        start = self._file.peek().lstrip()
        return next((name for first, name in _BY_FIRST_BYTES.items() if start.startswith(first)), "csv")

    def keep(self) -> None:
        """Read a pipe to its end and hold it on disk, so that it can be sent twice."""
        if self.size is None:
            kept = self.closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            with progress("Reading") as counted:
                kept.writelines(counted(self._pieces()))
            self._file, self.size = cast(BufferedReader, kept), kept.tell()

    def content_name(self, sheet: str | None) -> str:
        digest = hashlib.sha256((sheet or "").encode())
        with progress("Reading", self.size) as counted:
            for piece in counted(self._pieces()):
                digest.update(piece)
        return f"file-{digest.hexdigest()[:32]}"

    @contextlib.contextmanager
    def body(
        self, doing: str, accept: str = "application/json", stage: Stage | None = None
    ) -> Iterator[dict[str, Any]]:
        """The arguments of a request that sends it, under a progress bar."""
        headers = {"content-type": self.media_type, "accept": accept}
        if self.size is not None:
            headers["content-length"] = str(self.size)
        with progress(doing, self.size, stage) as counted:
            yield {"content": counted(self._pieces()), "headers": headers}

    def _pieces(self) -> Iterator[bytes]:
        if self.size is None:
            # `read1` returns what has arrived, so no row waits for a buffer to fill.
            yield from iter(lambda: self._file.read1(_PIECE), b"")
            return
        # Always the same bytes, also of a file that grows meanwhile.
        self._file.seek(0)
        for start in range(0, self.size, _PIECE):
            wanted = min(_PIECE, self.size - start)
            if len(piece := self._file.read(wanted)) < wanted:
                raise InvalidInput("The file shrank while it was read. Run this again once it is complete.")
            yield piece


@contextlib.contextmanager
def opened(path: str) -> Iterator[Source]:
    if path != "-":
        with open(path, "rb") as file:
            yield Source(file)
    elif sys.stdin is None or sys.stdin.isatty():
        raise Misuse("Name a FILE, or pipe its content in.")
    else:
        yield Source(cast(BufferedReader, sys.stdin.buffer), is_standard_input=True)


@contextlib.contextmanager
def rows_of(options: Namespace) -> Iterator[Source]:
    """The rows that a command's options name."""
    path, *others = options.files or ["-"]
    if others:
        raise Misuse("Name one FILE. Only `fit --scheduler local` takes several.")
    with opened(path) as source, source.closing:
        name = options.format or format_of(path) or (source.guess_format() if source.size is None else None)
        if name is None:
            raise Misuse(
                f"The extension of {path} names no format. Pass --format with one of {', '.join(MEDIA_TYPES)}."
            )
        if source.size == 0:
            raise InvalidInput(f"{path} is empty.")
        parameters = [f"{key}={value}" for key in ("decimal", "charset", "base") if (value := getattr(options, key))]
        source.media_type = "; ".join([MEDIA_TYPES[name], *parameters])
        if not source.media_type.isascii():
            raise Misuse("--charset takes the name of an encoding, such as windows-1250.")
        yield source


def save(path: str, pieces: Iterable[bytes]) -> int:
    """Write a file whole or not at all, and return its size. `-` is standard output."""
    if path == "-":
        return sum(map(sys.stdout.buffer.write, pieces))
    if os.path.exists(path) and not os.path.isfile(path):
        # A device or a pipe must be written to, not replaced.
        with open(path, "wb") as device:
            return sum(map(device.write, pieces))
    target = Path(path).resolve()
    draft = target.parent / f".vermis-{secrets.token_hex(8)}"
    try:
        with open(draft, "xb") as file:
            size = sum(map(file.write, pieces))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        draft.unlink(missing_ok=True)
    return size
