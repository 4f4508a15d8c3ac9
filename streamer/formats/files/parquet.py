"""Reads Parquet, some rows at a time."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from streamer.errors import StreamerError
from streamer.formats.files.cells import TableRows, floats, to_cells
from streamer.formats.files.source import BLOCK, Input


def read_parquet(source: Input) -> Iterator[TableRows]:
    if not source.file.seekable():
        raise StreamerError("Parquet is read from its end, so no pipe can bring it. Pass the file.")
    size, done = source.file.seek(0, 2), 0
    try:
        file = ParquetFile(source.file, buffer_size=BLOCK, pre_buffer=False)
        for batch in file.iter_batches(200 + 200_000 // (len(file.schema) or 1), use_threads=False):
            table = pa.Table.from_batches([batch])
            while any(map(pa.types.is_struct, table.schema.types)):
                table = table.flatten()
            table = table.select([n for n, it in enumerate(table.schema) if not it.type.num_fields])
            columns = [_plain(column.combine_chunks()) for column in table.columns]
            lines = np.arange(done + 1, (done := done + len(table)) + 1)
            yield TableRows([name.strip() for name in table.column_names], columns, lines, [])
            source.advance(size * len(table) / max(file.metadata.num_rows, 1))
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise StreamerError(f"Cannot read it as Parquet: {str(error).strip()[:200]!r}") from None


def _plain(cells: pa.Array) -> pa.Array:
    """Numbers and timestamps stay as they are, durations become seconds, and all else is text."""
    cells.validate(full=True)  # A damaged file can hold offsets that point outside its data.
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if pa.types.is_duration(kind := cells.type):
        return pa.array(floats(cells.cast(pa.duration("ns")).cast(pa.int64())) / 1e9)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind):
        return cells
    with suppress(pa.ArrowException):
        return cells.cast(pa.string())
    return to_cells(cells.to_pylist())  # These are bytes that are not text, such as a UUID's.
