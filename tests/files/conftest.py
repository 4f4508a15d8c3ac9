import json
from pathlib import Path
from typing import NamedTuple

import pytest

from streamer.cli import main
from streamer.config.fields import build
from streamer.config.settings import Settings
from streamer.formats.files import read


class Read(NamedTuple):
    keys: list
    times: list
    values: list
    lines: list
    rejects: list  # (line, reason)
    batches: list

    @property
    def events(self):
        return list(zip(self.keys, self.times, self.values, strict=True))


@pytest.fixture
def load(tmp_path):
    """Save the content as a file, and read it back."""

    def load(content, name="cpu.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        parts = list(read(path, build(Settings, settings)))
        batches = [part.batch for part in parts]
        return Read(
            *(
                [item for batch in batches for item in getattr(batch, column)]
                for column in ("keys", "times", "values", "origins")
            ),
            [(reject.origin, reject.reason) for part in parts for reject in part.rejects],
            batches,
        )

    return load


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("streamer.formats.files.source.BLOCK", 256)


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Write a file in the working folder, which is an empty one."""
    monkeypatch.chdir(tmp_path)

    def save(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        return path

    return save


@pytest.fixture
def command(monkeypatch, capfd):
    """Run the command line, and return the records that it prints."""

    def command(*arguments):
        monkeypatch.setattr("sys.argv", ["streamer", *map(str, arguments)])
        main()
        return [json.loads(line) for line in capfd.readouterr().out.splitlines()]

    return command
