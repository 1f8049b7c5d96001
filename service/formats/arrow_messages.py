"""Just enough of Arrow's message headers to know when one has arrived, and what it would unpack to.

pyarrow can only pull from a stream. The layouts are those of Message.fbs in the Arrow format.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

SCHEMA, DICTIONARY, BATCH = 1, 2, 3


class _Flat(NamedTuple):
    """A FlatBuffers table. Reading outside the data raises `struct.error`."""

    data: memoryview
    at: int

    def unpack(self, code: str, at: int) -> int:
        if not 0 <= at < len(self.data):
            raise struct.error("an offset is out of range")
        return int(struct.unpack_from("<" + code, self.data, at)[0])

    def place(self, field: int) -> int:
        """Where a field is, or 0 if it is absent."""
        slots = self.at - self.unpack("i", self.at)
        offset = self.unpack("H", slots + 4 + 2 * field) if 4 + 2 * field < self.unpack("H", slots) else 0
        return offset and self.at + offset

    def scalar(self, field: int, code: str) -> int:
        at = self.place(field)
        return at and self.unpack(code, at)

    def child(self, field: int) -> "_Flat":
        at = self.place(field)
        return _Flat(self.data, at + self.unpack("I", at))


def file_messages(footer: memoryview) -> Iterator[tuple[int, int, int]]:
    """Where each dictionary and batch of a file starts, and the sizes of its head and body. See File.fbs."""
    table = _Flat(footer, struct.unpack_from("<I", footer)[0])
    for blocks in (table.child(field) for field in (2, 3) if table.place(field)):
        for index in range(blocks.unpack("I", blocks.at)):
            yield struct.unpack_from("<QI4xQ", footer, blocks.at + 4 + 24 * index)


class Head:
    def __init__(self, metadata: memoryview) -> None:
        self._message = _Flat(metadata, struct.unpack_from("<I", metadata)[0])
        self.kind = self._message.scalar(1, "B")
        self.body_size = self._message.scalar(3, "Q")

    @property
    def is_delta(self) -> bool:
        """The message adds to a dictionary, which is then held for the rest of the stream."""
        return self.kind == DICTIONARY and bool(self._message.child(2).scalar(2, "B"))

    def unpacked_size(self, body: memoryview) -> int:
        """The bytes that the body's compressed buffers declare; 0 if it is not compressed."""
        if self.kind not in (DICTIONARY, BATCH):
            return 0
        batch = self._message.child(2)
        batch = batch.child(1) if self.kind == DICTIONARY else batch
        if not batch.place(3):
            return 0
        buffers, total = batch.child(2), 0
        for index in range(buffers.unpack("I", buffers.at)):
            entry = buffers.at + 4 + 16 * index
            if buffers.unpack("q", entry + 8):
                total += max(_Flat(body, 0).unpack("q", buffers.unpack("q", entry)), 0)
        return total
