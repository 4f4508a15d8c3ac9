"""A short run of the fuzzer, and inputs that once lost records or exhausted the memory."""

import pytest

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.formats.files import read
from tests.formats.fuzzer import TARGETS, attempt


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_read_or_refused_in_one_line(target, tmp_path):
    assert any([attempt(target, seed, tmp_path) for seed in range(150)])  # noqa: C419  (All must run.)


RECORD = b'\0\0\0\x0b{"value":1}'
HOSTILE = {
    "negative length": (RECORD + b"\x80\0\0\0" + RECORD, "the length -2,147,483,648"),
    "length past the end": (RECORD + b"\x7f\0\0\0" + RECORD, "the length 2,130,706,432"),
    "a field for each object": (b"".join(b'{"a%d":1}\n' % n for n in range(8000)), "8,000 columns"),
    "short rows, long header": (b"value" + b",a" * 2999 + b"\n1" * 20_000, "3,000 columns"),
}


@pytest.mark.parametrize(("content", "message"), HOSTILE.values(), ids=HOSTILE)
def test_what_cannot_be_read_in_full_is_refused(content, message, tmp_path):
    (tmp_path / "input").write_bytes(content)
    with pytest.raises(StreamerError, match=message):
        list(read(tmp_path / "input", ScoreSettings()))
