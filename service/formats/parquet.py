"""Parquet, a few megabytes at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow.parquet as pq

from service.formats.arrow import refusing, typed_table
from service.formats.reading import Format, Piece, Reading
from service.formats.table import BLOCK_CELLS


def read(file: BinaryIO, reading: Reading, share: range | None = None) -> Iterator[Piece]:
    """`share` picks the row groups of one worker among several, which then keeps to one thread."""
    with refusing("Parquet"):
        source = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        table = typed_table(source.schema_arrow, reading, stream=False)
        chosen = list(range(source.num_row_groups) if share is None else share)
        groups = [source.metadata.row_group(at) for at in chosen]
        cells = sum(map(cells_in, groups))
        unpacked = sum(group.column(at).total_uncompressed_size for group in groups for at in range(group.num_columns))
        reading.limits.check("max_cells", cells, "The Parquet table")
        reading.limits.check("max_decompressed", unpacked, "The unpacked Parquet data")
        step = max(BLOCK_CELLS * sum(group.num_rows for group in groups) // max(cells, 1), 1)
        unpacked = 0
        for batch in source.iter_batches(step, chosen, use_threads=share is None):
            # The footer counts a repeated string once.
            unpacked += batch.nbytes
            reading.limits.check("max_decompressed", unpacked, "The unpacked Parquet data")
            batch.validate(full=True)
            yield from table.read_batch(batch)


def cells_in(group: pq.RowGroupMetaData) -> int:
    return sum(group.column(at).num_values for at in range(group.num_columns))


FORMAT = Format(("application/vnd.apache.parquet", "application/x-parquet", "application/parquet"), read)
