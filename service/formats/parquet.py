"""Parquet, a few megabytes at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow.parquet as pq

from service.formats.arrow import TypedTable, refusing
from service.formats.arrow_types import parquet_intervals
from service.formats.reading import Format, Piece, Reading
from service.formats.table import BLOCK_CELLS


def read(file: BinaryIO, reading: Reading, share: range | None = None) -> Iterator[Piece]:
    """`share` picks the row groups of one worker among several, which then keeps to one thread."""
    with refusing("Parquet"):
        source = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        table = TypedTable(source.schema_arrow, reading, stream=False)
        # `source.schema` would tie the footer, which may be megabytes, into a cycle that waits for the collector.
        intervals = {each.path for each in pq.ParquetSchema(source.metadata) if each.converted_type == "INTERVAL"}
        chosen = list(range(source.num_row_groups) if share is None else share)
        groups = [source.metadata.row_group(at) for at in chosen]
        cells = sum(map(_cells_in, groups))
        unpacked = sum(group.column(at).total_uncompressed_size for group in groups for at in range(group.num_columns))
        reading.limits.check("max_cells", cells, "The Parquet table")
        reading.limits.check("max_decompressed", unpacked, "The unpacked Parquet data")
        step = max(BLOCK_CELLS * sum(group.num_rows for group in groups) // max(cells, 1), 1)
        unpacked = 0
        for batch in source.iter_batches(step, chosen, use_threads=share is None):
            # The footer counts a repeated string once.
            unpacked += batch.nbytes
            reading.limits.check("max_decompressed", unpacked, "The unpacked Parquet data")
            for at in (at for at, name in enumerate(batch.schema.names) if name in intervals):
                batch = batch.set_column(at, batch.schema.names[at], parquet_intervals(batch.column(at)))
            yield from table.read(batch)
        yield from table.flush()


def shares(file: BinaryIO, least_cells: int) -> Iterator[tuple[range, int]]:
    """Runs of row groups for `read`, each with the number of its first row."""
    with refusing("Parquet"):
        footer = pq.read_metadata(file)
    first = first_row = rows = cells = 0
    for at in range(footer.num_row_groups):
        rows, cells = rows + footer.row_group(at).num_rows, cells + _cells_in(footer.row_group(at))
        if cells >= least_cells or at + 1 == footer.num_row_groups:
            yield range(first, at + 1), first_row
            first, first_row, cells = at + 1, rows, 0


def _cells_in(group: pq.RowGroupMetaData) -> int:
    return sum(group.column(at).num_values for at in range(group.num_columns))


FORMAT = Format(read)
