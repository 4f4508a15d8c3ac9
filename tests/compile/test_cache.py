"""The first compilation, and the cache."""

import os
import subprocess
import sys
from pathlib import Path

import grimp
import numpy as np
import pytest

import streamer
from streamer.compile import cache
from streamer.compile.fingerprint import fingerprint, kernel_sources
from streamer.compile.jit import entry


def test_only_the_first_run_compiles_and_both_give_the_same_bits(tmp_path):
    values = np.random.default_rng(0).normal(10, 1, 2000)
    rows = "value\n" + "\n".join(map(str, values))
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


def double(value):
    return 2 * value


def compilations(value=1.5):
    """Call `double` as a new process would, and count how often it had to be compiled."""
    compiled = entry(double)
    assert compiled(value) == 2 * value
    return compiled.stats.cache_misses.total()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    cache._log_once.cache_clear()
    return tmp_path / "cache"


def test_loading_writes_nothing_so_the_cache_may_be_read_only(folder):
    assert [compilations(1.5), compilations(1)] == [1, 1]
    paths = [folder, *folder.rglob("*")]
    for path in paths:
        os.utime(path, (0, 0))
    assert [compilations(1.5), compilations(1)] == [0, 0]
    assert {path.stat().st_mtime for path in paths} == {0}


def test_a_cache_that_cannot_be_written_gets_one_warning(folder, caplog):
    folder.touch()  # Permissions would not stop root, but a file in the folder's place does.
    assert [compilations(), compilations()] == [1, 1]
    (warning,) = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert "Not a directory" in warning and "NUMBA_CACHE_DIR" in warning


def test_a_file_that_was_cut_short_is_replaced(folder):
    compilations()
    (path,) = folder.glob("*/*")
    path.write_bytes(path.read_bytes()[:500])
    assert [compilations(), compilations()] == [1, 0]


def test_importing_leaves_numba_and_the_disk_alone(folder):
    program = """
import numba
from numba.core import event
def settings():
    return dict(vars(numba.config)), sum(event._registered.values(), [])
before = settings()
from streamer import Detector
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert not folder.exists()


def test_the_fingerprint_covers_everything_that_kernels_import():
    graph = grimp.build_graph("streamer", cache_dir=None)
    kernels = graph.find_modules_that_directly_import("streamer.compile.jit")
    needed = kernels.union(*map(graph.find_upstream_modules, kernels))
    assert needed <= kernel_sources(Path(streamer.__file__).parent).keys()


def test_the_fingerprint_changes_with_a_constant_but_not_with_unrelated_code(tmp_path):
    files = {
        "loop.py": "from streamer.compile.jit import entry\nfrom streamer import (\n  layout,\n)",
        "layout.py": "from streamer.sizes import WIDTH",
        "sizes.py": "WIDTH = 4",
        "command.py": "from streamer.loop import run",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = fingerprint(tmp_path)
    (tmp_path / "command.py").write_text("")
    assert fingerprint(tmp_path) == before
    (tmp_path / "sizes.py").write_text("WIDTH = 5")
    assert fingerprint(tmp_path) != before
