"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from streamer.errors import StreamerError
from streamer.formats.files.source import BLOCK, Source
from streamer.formats.files.tables.rows import Cells, Rows

CELLS = 200_000  # in a batch


def read_parquet(source: Source) -> Iterator[Rows]:
    if not source.file.seekable():
        raise StreamerError("Parquet is read from its end, so no pipe can bring it. Pass the file.")
    size, done = source.file.seek(0, 2), 0
    try:
        file = pyarrow.parquet.ParquetFile(source.file, buffer_size=BLOCK, pre_buffer=False)
        for batch in file.iter_batches(
            max(CELLS // max(len(file.schema), 1), 200), use_threads=False
        ):
            table = pa.Table.from_batches([batch])
            while any(pa.types.is_struct(field.type) for field in table.schema):
                table = table.flatten()
            places = [
                p for p, field in enumerate(table.schema) if not pa.types.is_nested(field.type)
            ]
            names = [table.column_names[place].strip() for place in places]
            columns = [_plain(table.column(place).combine_chunks()) for place in places]
            yield Rows(names, columns, done + 1 + np.arange(len(table)))
            done += len(table)
            source.advance(size * len(table) / file.metadata.num_rows)
    except pa.ArrowException as error:
        raise StreamerError(f"Cannot read it as Parquet: {str(error).splitlines()[0]}") from None


def _plain(cells: Cells) -> Cells:
    """Numbers and times stay as they are. All else becomes text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_duration(cells.type):
        return pa.compute.divide(
            cells.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e9
        )
    if (
        pa.types.is_integer(cells.type)
        or pa.types.is_floating(cells.type)
        or pa.types.is_timestamp(cells.type)
    ):
        return cells
    try:
        return cells.cast(pa.string())
    except pa.ArrowException:  # bytes that are no text, such as a UUID's
        return pa.array(
            [None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string()
        )
