"""The first compilation, and the cache."""

import os
import subprocess
import sys

from tests.models.series import noise


def test_only_the_first_run_compiles_and_both_give_the_same_bits(tmp_path):
    rows = "value\n" + "\n".join(map(str, noise(2000)))
    command = [sys.executable, "-m", "streamer", "score", "-", "--model=kde", "--publish=all"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            command, input=rows, env=environment, capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert "Compiling" in first.stderr and "Compiling" not in second.stderr
    assert first.stdout == second.stdout and first.stdout.count("\n") == 2000
