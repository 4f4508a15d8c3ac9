"""The manual's examples run, its links lead somewhere, and it covers every setting."""

import argparse
import doctest
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from streamer.config.fields import fields
from streamer.config.settings import Settings
from streamer.config.sources import load

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PROMPT = re.compile(r"^ *>>> ", re.M)
WITH_EXAMPLES = [
    path.relative_to(ROOT)
    for folder in ("streamer", "tests", "benchmarks")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if PROMPT.search(path.read_text())
]


def examples(language):
    found = {
        page.name: re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        for page in PAGES
    }
    pages = [pytest.param(blocks, id=name) for name, blocks in found.items() if blocks]
    return pytest.mark.parametrize("blocks", pages)


def settings_from(text, folder):
    (folder / "streamer.toml").write_text(text)
    return load(Settings, argparse.Namespace(config=folder / "streamer.toml"))


@examples("python")
def test_python_examples(blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks:
        exec(block, {"__name__": "example"})


@examples("sh")
def test_shell_examples(blocks, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = ["bash", "-eo", "pipefail", "-c", "".join(blocks)]
    subprocess.run(script, cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)


@examples("toml")
def test_config_examples(blocks, tmp_path):
    for block in blocks:
        assert settings_from(block, tmp_path) != Settings()


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=str)
def test_docstring_examples(path):
    name = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
    results = doctest.testmod(importlib.import_module(name))
    assert not results.failed
    assert results.attempted == len(PROMPT.findall((ROOT / path).read_text()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_setting_is_documented():
    page, sample = (ROOT / "docs/reference/configuration.md"), (ROOT / "config/streamer.toml")
    assert set(re.findall(r"^\| `(\w+)` \|", page.read_text(), re.M)) == set(fields(Settings))
    named = re.findall(r"^(?:# )?(?:\[\[)?(\w+)(?: = |\]\])", sample.read_text(), re.M)
    assert set(named) >= set(fields(Settings))


def test_the_sample_config_shows_the_defaults(tmp_path):
    sample = (ROOT / "config/streamer.toml").read_text()
    uncommented = re.sub(r"^# (\w+ = .*)$(?<!# an example)", r"\1", sample, flags=re.M)
    assert uncommented != sample
    assert settings_from(uncommented, tmp_path) == settings_from(sample, tmp_path) == Settings()
