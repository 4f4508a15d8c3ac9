"""The outside programs that tests run, and waiting for them."""

import shutil
import time

import pytest

PATIENCE = 180  # Seconds. A wait may include compiling the detector on a busy machine.
PACKAGES = {
    "java": "default-jre-headless",
    "mvn": "maven",
    "promtool": "prometheus",
}


def require(*programs):
    """Skip the test unless these are on the PATH. In CI a skip is a failure."""
    for program in programs:
        if not shutil.which(program):
            cure = f"On Debian or Ubuntu: apt-get install {PACKAGES.get(program, program)}"
            if program == "kustomize":
                cure = "Get it from conda-forge, or from its makers."
            pytest.skip(f"Needs {program}. {cure}")


def eventually(probe, seconds=PATIENCE):
    """What `probe` returns, once that is true. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"Still {result!r} after {seconds} s"
        time.sleep(0.1)
    return result
