"""Parquet, a few megabytes at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow.parquet as pq

from service.formats.arrow import refusing, typed_table
from service.formats.reading import Format, Piece, Reading
from service.formats.table import BLOCK_CELLS


def read(file: BinaryIO, reading: Reading) -> Iterator[Piece]:
    with refusing("Parquet"):
        source = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        table = typed_table(source.schema_arrow, reading, stream=False)
        groups = [source.metadata.row_group(at) for at in range(source.num_row_groups)]
        chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
        cells = sum(chunk.num_values for chunk in chunks)
        unpacked = sum(chunk.total_uncompressed_size for chunk in chunks)
        reading.limits.check("max_cells", cells, "The Parquet table")
        reading.limits.check("max_decompressed", unpacked, "The unpacked Parquet data")
        unpacked = 0
        for batch in source.iter_batches(max(BLOCK_CELLS * source.metadata.num_rows // max(cells, 1), 1)):
            # The footer counts a repeated string once.
            unpacked += batch.nbytes
            reading.limits.check("max_decompressed", unpacked, "The unpacked Parquet data")
            batch.validate(full=True)
            yield from table.read_batch(batch)


FORMAT = Format(("application/vnd.apache.parquet", "application/x-parquet", "application/parquet"), read)
