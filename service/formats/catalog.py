"""The formats by media type, and the two ways into them: a whole body, or a stream."""

import functools
from collections.abc import Iterator
from email.message import Message
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from algorithms.data.rows import Rows
from algorithms.numerics.errors import InvalidInput, UnsupportedFormat
from service.formats import arrow, csv, json_body, libsvm, ndjson, parquet, xlsx
from service.formats.gunzip import MAGIC, Gunzip, Unpacking
from service.formats.media_types import MEDIA_TYPES, UPLOAD, bare, format_named
from service.formats.reading import BLOCK, NO_ROWS, Decoder, Format, Piece, Reading, Whole, quote
from service.formats.upload import uploaded

_FORMATS = {
    "json": json_body.FORMAT,
    "ndjson": ndjson.FORMAT,
    "csv": csv.FORMAT,
    "tsv": csv.FORMAT,
    "arrow": arrow.FORMAT,
    "parquet": parquet.FORMAT,
    "libsvm": libsvm.FORMAT,
    "xlsx": xlsx.FORMAT,
}
_UNDECLARED = ("", "application/x-www-form-urlencoded")
"""curl sends the latter unless it is told otherwise."""
_DECIMALS = {"comma": ",", "point": "."}


def find(content_type: str | None) -> Format | None:
    """None for an upload, whose file has a type of its own."""
    media_type = bare(content_type)
    if name := "json" if media_type in _UNDECLARED else format_named(media_type):
        return _FORMATS[name]
    if media_type == UPLOAD:
        return None
    raise UnsupportedFormat(
        f"Content-Type {quote(media_type)} is not supported. Upload the file as a form, or send it as the body, as one "
        f"of: {', '.join(MEDIA_TYPES.values())}. A gzipped file takes the type of what it holds."
    )


def read_body(
    file: BinaryIO, content_type: str | None, content_encoding: str | None, reading: Reading
) -> Iterator[Piece]:
    """The pieces of a whole, seekable body. There is at least one."""
    format = _prepare(content_type, reading)
    file.seek(0)
    if format is None:
        if _is_gzip(content_encoding):
            raise UnsupportedFormat("A form cannot have a Content-Encoding. Upload the gzipped file as it is.")
        with uploaded(file, content_type or "") as (inner, inner_type):
            yield from read_body(inner, inner_type, None, reading)
        return
    packed = _is_gzip(content_encoding) or file.read(len(MAGIC)) == MAGIC
    file.seek(0)
    yield from checked(_read_packed(file, format, reading) if packed else format.read(file, reading), reading)


def open_whole(content_type: str | None, content_encoding: str | None, start: bytes, reading: Reading) -> Whole | None:
    """A reader for a whole body that begins so, if it can be read as it arrives. Its pieces are yet to be `checked`."""
    format = _prepare(content_type, reading)
    packed = _is_gzip(content_encoding) or start.startswith(MAGIC)
    return format.whole(reading) if format and format.whole and not packed else None


def checked(pieces: Iterator[Piece], reading: Reading) -> Iterator[Piece]:
    """A whole body must have a row, and not too many cells."""
    cells, empty = 0, True
    for piece in pieces:
        if isinstance(piece, Rows):
            cells += piece.cells
            reading.limits.check("max_cells", cells, "The table")
        empty = False
        yield piece
    if empty:
        raise InvalidInput(NO_ROWS)


def open_stream(content_type: str | None, content_encoding: str | None, reading: Reading) -> Decoder | None:
    """A decoder for a body that may never end, or None if the format must be read whole."""
    format = _prepare(content_type, reading)
    return Unpacking(format.decoder(reading), _is_gzip(content_encoding)) if format and format.decoder else None


def _prepare(content_type: str | None, reading: Reading) -> Format | None:
    format = find(content_type)
    if reading.sheet is not None and format not in (None, xlsx.FORMAT):
        raise InvalidInput("Only a workbook has sheets. Leave out ?sheet=.")
    if content_type and ";" in content_type:
        header = Message()
        header["content-type"] = content_type
        reading.charset = header.get_content_charset() or reading.charset
        if decimal := str(header.get_param("decimal", "")).lower():
            if decimal not in _DECIMALS:
                raise UnsupportedFormat("In Content-Type, send decimal=comma or decimal=point.")
            reading.decimal = _DECIMALS[decimal]
        if base := str(header.get_param("base", "")):
            if base not in ("0", "1"):
                raise UnsupportedFormat("In Content-Type, send base=0 or base=1.")
            reading.first_index = int(base)
    return format


def _is_gzip(content_encoding: str | None) -> bool:
    encoding = (content_encoding or "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise UnsupportedFormat(f"Content-Encoding {quote(encoding)} is not supported. Use gzip, or none.")
    return encoding.endswith("gzip")


def _read_packed(file: BinaryIO, format: Format, reading: Reading) -> Iterator[Piece]:
    gunzip = Gunzip()
    with SpooledTemporaryFile(4 * BLOCK) as plain:
        for data in iter(functools.partial(file.read, BLOCK), b""):
            for part in gunzip.feed(data):
                plain.write(part)
                reading.limits.check("max_decompressed", plain.tell(), "The unpacked body")
                if format is json_body.FORMAT:
                    reading.limits.check("max_json", plain.tell(), "The unpacked JSON body")
        gunzip.finish()
        plain.seek(0)
        yield from format.read(cast(BinaryIO, plain), reading)
