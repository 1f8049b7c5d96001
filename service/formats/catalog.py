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
from service.formats.reading import BLOCK, NO_ROWS, Decoder, Format, Piece, Reading, quote

FORMATS = (json_body.FORMAT, ndjson.FORMAT, csv.FORMAT, arrow.FORMAT, parquet.FORMAT, libsvm.FORMAT, xlsx.FORMAT)

_BY_TYPE = {media_type: format for format in FORMATS for media_type in format.media_types}
_BY_TYPE |= dict.fromkeys(("", "application/x-www-form-urlencoded"), json_body.FORMAT)
_DECIMALS = {"comma": ",", "point": "."}


def find(content_type: str | None) -> Format:
    media_type = (content_type or "").partition(";")[0].strip().lower()
    if media_type not in _BY_TYPE:
        known = ", ".join(format.media_types[0] for format in FORMATS)
        raise UnsupportedFormat(
            f"Content-Type {quote(media_type)} is not supported. Send the file as the body, as one of: {known}. "
            "A gzipped file takes the type of what it holds."
        )
    return _BY_TYPE[media_type]


def read_body(
    file: BinaryIO, content_type: str | None, content_encoding: str | None, reading: Reading
) -> Iterator[Piece]:
    """The pieces of a whole, seekable body. There is at least one."""
    format = _prepare(content_type, reading)
    file.seek(0)
    packed = _is_gzip(content_encoding) or file.read(len(MAGIC)) == MAGIC
    file.seek(0)
    cells, empty = 0, True
    for piece in _read_packed(file, format, reading) if packed else format.read(file, reading):
        if isinstance(piece, Rows):
            cells += piece.numbers.size + len(piece) * len(piece.coded)
            cells += 0 if piece.sparse is None else len(piece.sparse.values)
            reading.limits.check("max_cells", cells, "The table")
        empty = False
        yield piece
    if empty:
        raise InvalidInput(NO_ROWS)


def open_stream(content_type: str | None, content_encoding: str | None, reading: Reading) -> Decoder | None:
    """A decoder for a body that may never end, or None if the format must be read whole."""
    format = _prepare(content_type, reading)
    return Unpacking(format.decoder(reading), _is_gzip(content_encoding)) if format.decoder else None


def _prepare(content_type: str | None, reading: Reading) -> Format:
    format = find(content_type)
    if content_type and ";" in content_type:
        header = Message()
        header["content-type"] = content_type
        reading.charset = header.get_content_charset() or reading.charset
        if decimal := str(header.get_param("decimal", "")).lower():
            if decimal not in _DECIMALS:
                raise UnsupportedFormat("In Content-Type, send decimal=comma or decimal=point.")
            reading.decimal = _DECIMALS[decimal]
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
