"""A seeded fuzzer for everything that reads bytes from outside: files, dumps and records.

It damages sound inputs at random. Each must then be read or refused in one line, within bounded
memory. For a long run: `python -m tests.formats.fuzzer --seconds 300`.
"""

import argparse
import gzip
import io
import itertools
import json
import logging
import math
import random
import resource
import tempfile
import time
import traceback
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from streamer.bus.routing.packets import Packet
from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.events import Batch, Features
from streamer.formats.decoder import Decoder
from streamer.formats.encoder import read_alert
from streamer.formats.files import read
from streamer.formats.records.hints import advise
from streamer.formats.registry.schemas import RegisteredSchema
from tests.formats.producers import PRODUCERS, T
from tests.metrics.histograms import HISTOGRAMS
from tests.metrics.wire import check_against_library, requests, scramble
from tests.registry.producers import SCHEMAS, WRITERS

# These bytes mean something to a parser: huge lengths, deep nesting, odd numbers and odd text.
TOKENS = [
    *(b"\0", b"\n", b"\r", b'"', b",", b";", b":", b"\\", b"-", b".", b" ", b"{}", b"[]", b"null"),
    *(b"\xff" * 4, b"\x7f\xff\xff\xff", b"\x80\0\0\0", b"\xff" * 9 + b"\x01", b"\xed\xa0\x80"),
    *(b"\xdd\x7f\xff\xff\xff", b"\xdf\x00\xff\xff\xff", b"\xc6\x7f\xff\xff\xff", b"\xc1", b"\xc0"),
    *(b"\xd6\xff", b"\xd7\xff", b"\xc7\x0c\xff", b"\xd4\x05\0", b"\xcb\x7f\xf0" + bytes(6)),
    *(b"\x91" * 1100, b"[" * 1100, b"1e999", b"9" * 30, b"9" * 5000, b"NaN", b"true", b"\\ud800"),
    *("²".encode(), "٣".encode(), b"UTC+99", b"24:00", b"0000"),
]


def mutate(data, generator):
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 3, 8])):
        start = generator.randrange(len(data) + 1)
        token, other = generator.choice(TOKENS), generator.randrange(len(data) + 1)
        length, replacement = generator.choice(
            [
                (1, generator.randbytes(1)),
                (1, generator.randbytes(1)),
                (0, token),
                (len(token), token),
                (generator.randrange(12), token),
                (generator.randrange(12), b""),
                (0, data[other : other + generator.randrange(60)]),
                (len(data), b""),
            ]
        )
        data[start : start + length] = replacement
    return bytes(data)


def _payloads(producer):
    return [producer.write(f"w{step % 2}", T + step, step / 4) for step in range(4)]


@cache
def _dumps():
    found = []
    for producer in PRODUCERS.values():
        payloads, settings = _payloads(producer), ScoreSettings(**producer.settings)
        wrapped = [
            {"topic": "t", "offset": 0, "ts": 5, "key": "k", "payload": each.decode("latin-1")}
            for each in payloads
        ]
        found += [
            (b"".join(payloads), settings),
            (b"\n".join(payloads), settings),
            (b"".join(len(each).to_bytes(4) + each for each in payloads), settings),
            ("\n".join(map(json.dumps, wrapped)).encode(), settings),
        ]
    return found


@cache
def _tables():
    hours = [(hour, host) for hour in (1, 2, 2, 3) for host in "ab"]
    rows = [{"Time": f"2026-10-25 0{hour}:00", "host": host, "load": 1.5} for hour, host in hours]
    csv = "Time,host,load\n" + "".join(",".join(map(str, row.values())) + "\n" for row in rows)
    result = [{"metric": {"__name__": "up"}, "values": [[T, "1"], [T + 1, "2"]]}]
    texts = [
        csv,
        'Title\n\nDate;"Time, GMT+1";a;b\n31.01.26;2:05 PM;1.234,5;(7)\n1.2.26;14:05;"3";−1\n',
        f"ts\tid\tvalue\n{T}\t1\t987\n{T}000\t2\t12.5%\n",
        json.dumps(rows, indent=1),
        "\n".join(map(json.dumps, rows)),
        json.dumps({"data": {"resultType": "matrix", "result": result}}),
        json.dumps({"Datapoints": [{"Timestamp": T, "Sum": 1, "ExtendedStatistics": {"p9": 2}}]}),
        json.dumps({"MetricDataResults": [{"Id": "a", "Timestamps": [T], "Values": [1]}]}),
    ]
    table = pa.Table.from_pylist(rows).append_column("at", pa.array([T] * 8, pa.timestamp("s")))
    parquet = io.BytesIO()
    pyarrow.parquet.write_table(table.drop_columns("Time"), parquet, compression="none")
    contents = [*map(str.encode, texts), gzip.compress(csv.encode(), mtime=0), parquet.getvalue()]
    return list(itertools.product(contents, [ScoreSettings(), ScoreSettings(timezone="CET")]))


def _check(batch):
    assert np.isfinite(batch.times).all() and np.isfinite(batch.values).all()
    assert all(key.encode() for key in batch.keys)


def _fuzz_file(samples, generator, folder):
    content, settings = generator.choice(samples)
    (folder / "input").write_bytes(mutate(content, generator))
    for batch, _, _ in read(folder / "input", settings):
        _check(batch)


def fuzz_dumps(generator, folder):
    _fuzz_file(_dumps(), generator, folder)


def fuzz_tables(generator, folder):
    _fuzz_file(_tables(), generator, folder)


def fuzz_records(generator, _):
    """On a topic nothing may be refused, and a damaged record must not cost its neighbours."""
    producer = generator.choice(list((PRODUCERS | HISTOGRAMS).values()))
    settings, payloads = ScoreSettings(**producer.settings), _payloads(producer)
    place = generator.randrange(4)
    payloads[place] = mutate(payloads[place], generator)
    try:
        batch = Decoder(settings).decode(payloads, [mutate(b"key", generator)] * 4, [0] * 4).batch
        advise(payloads[place : place + 1], settings)
    except StreamerError as error:
        raise AssertionError(error) from error
    _check(batch)
    assert {*batch.origins.tolist(), place} == {0, 1, 2, 3}


def fuzz_framed_records(generator, _):
    """As above, but the schema may be damaged too. That costs all the records that name it."""
    settings, schemas = ScoreSettings(), dict(SCHEMAS)
    payloads = [generator.choice(list(WRITERS.values()))("w1", T + n, 1.5) for n in range(4)]
    place, keys = generator.randrange(4), [mutate(payloads[0], generator)] * 4
    payloads[place] = mutate(payloads[place], generator)
    if damaged := generator.random() < 0.3:
        text = mutate(schemas[1].texts[0].encode(), generator).decode(errors="replace")
        schemas[1] = RegisteredSchema("AVRO", (text,))
    try:
        batch = Decoder(settings).decode(payloads, keys, [0] * 4, schemas).batch
        advise(payloads[place : place + 1], settings, schemas)
    except StreamerError as error:
        raise AssertionError(error) from error
    _check(batch)
    assert damaged or {*batch.origins.tolist(), place} == {0, 1, 2, 3}


def fuzz_protobuf(generator, _):
    """We parse OpenTelemetry's protobuf ourselves, so its official library is the reference."""
    check_against_library(
        [mutate(generator.choice(requests()), generator), scramble(generator, mutate)]
    )


def fuzz_own_topics(generator, _):
    """The routing topic and the alerts topic, which anyone with the right may write to."""
    features = Features([("x",), ()], np.ones((2, 1)))
    batch = Batch(
        ["a", "b"], np.ones(2), np.ones(2), features, [{"a": "b"}, None], np.ones(2, "i1")
    )
    if generator.random() < 0.5:
        Packet.decode(mutate(Packet(np.array([[0, 2, 0, 2]]), batch).encode(), generator))
    else:
        alert = {"id": "1", "kind": "event", "key": "a", "timestamp": "2026", "labels": {"a": "b"}}
        read_alert(mutate(json.dumps(alert).encode(), generator))


TARGETS = {
    "dumps": fuzz_dumps,
    "tables": fuzz_tables,
    "records": fuzz_records,
    "framed-records": fuzz_framed_records,
    "protobuf": fuzz_protobuf,
    "own-topics": fuzz_own_topics,
}


def attempt(target, seed, folder):
    """Returns whether the input was read. Raises if it was neither read nor refused properly."""
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            TARGETS[target](random.Random(seed), folder)
    except StreamerError as error:
        assert str(error).isprintable(), error
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="For each target.")
    parser.add_argument("--seed", type=int, default=0, help="The first one.")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    arguments, findings = parser.parse_args(), set()
    logging.disable()
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    with tempfile.TemporaryDirectory() as folder:
        for target in arguments.targets:
            deadline, slowest = time.monotonic() + arguments.seconds, (-math.inf, 0)
            for seed in itertools.count(arguments.seed):
                if (start := time.monotonic()) > deadline:
                    break
                try:
                    attempt(target, seed, Path(folder))
                except Exception as error:
                    frames = traceback.extract_tb(error.__traceback__)
                    if (place := (frames[-1].filename, frames[-1].lineno)) not in findings:
                        findings.add(place)
                        print(f"{target}, seed {seed}:", traceback.format_exc(-4), flush=True)
                slowest = max(slowest, (time.monotonic() - start, seed))
            count, (seconds, worst) = seed - arguments.seed, slowest
            print(f"{target}: {count:,} inputs. The slowest took {seconds:.2f} s (seed {worst}).")
    raise SystemExit(bool(findings))


if __name__ == "__main__":
    main()
