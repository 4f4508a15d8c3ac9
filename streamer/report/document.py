"""The HTML file: the page's own code, and its data, compressed."""

import gzip
import hashlib
from base64 import b64encode
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

SCRIPTS = ("text", "axes", "timeline", "density", "cards", "tables", "main")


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


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
