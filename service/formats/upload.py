"""A file sent as a form's upload, as by `curl -F file=@data.csv` or a browser."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from python_multipart import parse_form
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File

from algorithms.numerics.errors import InvalidInput, UnsupportedFormat
from service.formats.media_types import MEDIA_TYPES, format_named, format_of
from service.formats.reading import quote


@contextlib.contextmanager
def uploaded(body: BinaryIO, content_type: str) -> Iterator[tuple[BinaryIO, str]]:
    """The form's one file, and its content type."""
    files: list[File] = []

    def on_file(file: File) -> None:
        files.append(file)
        if len(files) > 1:
            raise InvalidInput("The form has several files. Send one in each request.")

    try:
        try:
            parse_form({"Content-Type": content_type.encode("latin-1")}, body, _refuse_field, on_file)
        except FormParserError as error:
            raise InvalidInput(f"The body is not a valid form ({str(error)[:200]}). Send it again.") from None
        if not files:
            raise InvalidInput("The form has no whole file. With curl, send one as -F file=@data.csv.")
        yield cast(BinaryIO, files[0].file_object), _type_of(files[0])
    finally:
        for file in files:
            file.close()


def _refuse_field(field: Field) -> None:
    raise InvalidInput(
        f"The form's field {quote(_text(field.field_name))} is not a file. "
        "Put parameters in the query, as in ?target=y, and send the file as -F file=@data.csv."
    )


def _type_of(file: File) -> str:
    """Clients declare the types that they do not know as anything, and Windows declares CSV as Excel."""
    if file.content_type and format_named(file.content_type):
        return file.content_type
    if name := format_of(_text(file.file_name)):
        return MEDIA_TYPES[name]
    raise UnsupportedFormat(
        f"Neither the name nor the type of the file {quote(_text(file.file_name))} tells its format. "
        f"End its name in one of .{', .'.join(MEDIA_TYPES)}, or send it as -F 'file=@data;type=text/csv'."
    )


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")
