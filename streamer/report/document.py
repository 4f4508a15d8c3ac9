"""The HTML file: the page's own code, and its data, compressed."""

import gzip
import hashlib
import os
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from streamer.errors import StreamerError

SCRIPTS = (
    "text",
    "axes",
    "band",
    "timeline",
    "density",
    "chart",
    "cards",
    "tables",
    "incidents",
    "main",
)


def document(data: dict[str, Any]) -> bytes:
    """Users' text is all in `data`, which is written as base64 and so cannot become markup."""
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    page = Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        script=script,
        digest=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=b64encode(gzip.compress(msgspec.json.encode(data), 4, mtime=0)).decode(),
    )
    return page.encode()


def check_writable(report: Path, inputs: Sequence[Path] = ()) -> None:
    """Refuse a wrong path at the start, and not after an hour's work."""
    if report.is_file() and report.stat().st_size:
        is_input = any(path.exists() and report.samefile(path) for path in inputs)
        # The slip `--report *.csv` would otherwise overwrite the first file.
        if is_input or report.suffix.lower() not in (".html", ".htm"):
            raise StreamerError(f"The report would overwrite {report}. Name a new .html file.")
    place = report if report.exists() else report.parent
    if report.is_dir() or not (report.parent.is_dir() and os.access(place, os.W_OK)):
        raise StreamerError(f"Cannot write the report {report}. Name a file in a writable folder.")


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
