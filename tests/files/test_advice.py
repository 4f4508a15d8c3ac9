"""Whatever flag a message about a file suggests, it works when it is tried."""

import argparse
import csv
import io
import json
import re
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import streamer.formats
from streamer.cli import score
from streamer.config.settings import ScoreSettings
from streamer.config.sources import load
from streamer.errors import StreamerError
from streamer.events import Batch
from streamer.formats.files import read

T, ROWS = 1767225600, 12
PARSER = argparse.ArgumentParser(exit_on_error=False)
PARSER.set_defaults(config=None)
score.configure(PARSER)
# A suggestion is one or more flags with their values, and it ends with its clause.
SUGGESTION = re.compile(r"(?:--[a-z-]+ (?:'[^']*'|\w+) ?)+(?=[.,])")


def follow(path, flags=(), seen=()):
    """Take every suggestion in turn, and yield the flags and the batch that each path ends in."""
    chosen = load(ScoreSettings, PARSER.parse_args([str(path), *flags]))
    try:
        parts = list(read(path, chosen))
    except StreamerError as refusal:
        suggestions = SUGGESTION.findall(message := str(refusal))
        assert suggestions and message not in seen, (flags, message)
        for suggestion in suggestions:
            yield from follow(path, (*flags, *shlex.split(suggestion)), (*seen, message))
    else:
        assert not any(part.rejects for part in parts), (flags, parts[0].rejects)
        yield flags, Batch.join([part.batch for part in parts])


def save(path, kind, columns):
    rows = list(zip(*columns.values(), strict=True))
    if kind == "parquet":
        pyarrow.parquet.write_table(pa.table(columns), path)
    elif kind == "json":
        path.write_text(
            "".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
        )
    else:
        csv.writer(text := io.StringIO(), delimiter=kind).writerows([list(columns), *rows])
        path.write_text(text.getvalue())


def each(cell):
    """A column in which each two rows are of the same time."""
    return [cell(row // 2 + 1) for row in range(ROWS)]


DATE, CLOCK = each(lambda n: "2026-01-01"), each(lambda n: f"10:0{n}")
TIMES = [
    [each(lambda n: T + n)],
    [each(lambda n: 60_000_000 * n)],
    [each(lambda n: 46053 + n / 8)],
    [each(lambda n: f"01/0{n}/2026")],
    [each(lambda n: f"26/01/0{n}")],
    [each(lambda n: f"2026-01-0{n}"), each(lambda n: f"2026-02-0{n}")],
    [DATE, CLOCK, DATE, CLOCK],
]
KEYS = [["a", "b"] * 6, [7, 8] * 6]
VALUES = [[n + 0.5 for n in range(ROWS)], [f"{n + 1},234" for n in range(ROWS)]]
NAMES = ["shop", "Shop, old", "it's", "$HOME", "-x", "none", "a\\b", "größe", "x" * 70, 'a "b"']


@settings(
    derandomize=True,
    deadline=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    kind=st.sampled_from([",", ";", "\t", "json", "parquet"]),
    times=st.sampled_from(TIMES),
    keys=st.sampled_from(KEYS),
    values=st.sampled_from(VALUES),
    names=st.permutations(NAMES),
    others=st.sampled_from([{}, {"host": ["web"] * ROWS}, {"key": ["cpu"] * ROWS}]),
)
def test_every_suggestion_leads_to_the_events(tmp_path, kind, times, keys, values, names, others):
    assume(kind != "json" or "key" not in others)  # The other fields of an event are ignored.
    columns = dict(zip(names if times[1:] else ["time"], times, strict=False))
    save(tmp_path / "file", kind, columns | others | {names[-1]: keys, "value": values})
    ends = dict(follow(tmp_path / "file"))
    for flags, batch in ends.items():
        assert (len(batch), len(set(batch.times))) == (ROWS, ROWS / 2), flags
    assert 2 in {len(set(batch.keys)) for batch in ends.values()}


@pytest.mark.parametrize(("name", "cell"), [("state", "up"), ("status", 200), ("hour", 7)])
def test_a_table_without_values_gets_a_flag_that_works(tmp_path, name, cell):
    save(tmp_path / "file", ",", {"time": TIMES[0][0], name: [cell] * ROWS})
    ((flags, batch),) = follow(tmp_path / "file")
    assert flags and len(batch) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_one_of_the_suggested_encodings_reads_the_file(load, encoding):
    content = f"time,key,value\n{T},café,1\n".encode(encoding)
    with pytest.raises(StreamerError, match=f"--encoding.*{encoding}"):
        load(content)
    assert load(content, encoding=encoding).keys == ["café"]


def test_the_suggested_format_reads_a_dump(tmp_path, caplog):
    record = {"fields": {"used": 41.5}, "name": "disk", "tags": {"host": "a"}, "timestamp": T}
    (tmp_path / "dump").write_text(json.dumps(record))
    list(read(tmp_path / "dump", ScoreSettings()))
    flags = ["--format", re.search(r'format = "(\w+)"', caplog.text)[1]]
    ((_, batch),) = follow(tmp_path / "dump", flags)
    assert batch.values.tolist() == [41.5]


def test_every_flag_that_the_readers_name_exists():
    source = "".join(map(Path.read_text, Path(streamer.formats.__file__).parent.rglob("*.py")))
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", source))
    assert len(named) > 10 and named <= set(re.findall(r"--[a-z-]+", PARSER.format_help()))
