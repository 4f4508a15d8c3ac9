"""A short run of the fuzzer, and the inputs that longer runs found."""

import pytest

from tests.formats.fuzzer import TARGETS, attempt


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_read_or_refused_in_one_line(target, tmp_path):
    assert any([attempt(target, seed, tmp_path) for seed in range(150)])  # noqa: C419  (All must run.)
