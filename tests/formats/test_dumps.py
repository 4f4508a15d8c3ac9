import io

import msgpack
import pytest

from streamer.config.input import InputSettings
from streamer.config.settings import Settings
from streamer.errors import StreamerError
from streamer.formats.dumps import records
from streamer.formats.files import read
from tests.formats.producers import PRODUCERS, T, decode, points, reasons

BINARY = ["telegraf-msgpack", "otlp-protobuf"]


def split(dump, **settings):
    found = records(io.BufferedReader(io.BytesIO(dump)), InputSettings(**settings))
    return [payload for _, payload in found]


def sized(payload):
    return len(payload).to_bytes(4) + payload


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("frame", [bytes, lambda payload: payload + b"\n", sized])
def test_a_dump_splits_into_its_records(name, frame):
    payloads = [PRODUCERS[name].write("w" * size, T, 10.0) for size in range(1, 500)]
    assert split(b"".join(map(frame, payloads)), **PRODUCERS[name].settings) == payloads


@pytest.mark.parametrize("name", BINARY)
def test_a_dump_cut_short_loses_only_its_last_record(name):
    settings, _, write = PRODUCERS[name]
    payload = write("w1", T, 1.0)
    for cut in range(2, len(payload)):
        decoded = decode(*split(payload + payload[:cut], **settings), **settings)
        assert (len(decoded.batch), reasons(decoded)) == (1, ["malformed"])


def test_a_sized_dump_goes_on_past_large_records_and_tombstones():
    dump = sized(b"x" * 10**5) + b"\xff" * 4 + sized(b"{}")
    assert split(dump, max_record_bytes=10) == [b"x" * 11, b"{}"]


@pytest.mark.parametrize(
    "dump", [b"\x80\xc1\x80", msgpack.packb([0] * 10**6), b"\n\x01ab"], ids=len
)
def test_a_dump_whose_records_cannot_be_found_is_refused(dump):
    with pytest.raises(StreamerError, match="kcat"):
        split(dump, max_record_bytes=10)


@pytest.mark.parametrize("producer", PRODUCERS.values(), ids=PRODUCERS)
def test_each_format_is_read_from_a_file(producer, tmp_path):
    payloads = [producer.write("w1", T + step, step / 4) for step in range(5)]
    for frame in (sized, lambda payload: payload + b"\n"):
        (tmp_path / "dump").write_bytes(b"".join(map(frame, payloads)))
        parts = read(tmp_path / "dump", Settings(**producer.settings))
        found = [point for part in parts for point in points(part)]
        assert found == [(producer.key, T + step, step / 4) for step in range(5)]
