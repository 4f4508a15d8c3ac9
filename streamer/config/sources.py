"""Where settings come from: a TOML file, then STREAMER_* variables, then flags."""

import argparse
import os
import tomllib
from pathlib import Path
from typing import Any

from streamer.config.fields import Group, build, fields, refuse_unknown
from streamer.config.settings import Settings
from streamer.errors import StreamerError

PREFIX = "STREAMER_"


def add_flags(parser: argparse.ArgumentParser, group: type, title: str) -> None:
    """A flag for each setting of the group that a command line can hold."""
    section = parser.add_argument_group(title)
    for name, field in fields(group).items():
        if field.metadata["secret"] or name == "rules":
            continue
        default = "" if field.default in (None, (), "") else f" Default: {field.default}."
        options: dict[str, Any] = {"metavar": name.split("_")[-1].upper()}
        if isinstance(field.default, bool):
            options = {"action": argparse.BooleanOptionalAction}
        section.add_argument(
            "--" + name.replace("_", "-"),
            default=argparse.SUPPRESS,
            help=(field.metadata["description"] + default).replace("%", "%%"),
            **options,
        )


def refuse_secret_flags(words: list[str], parser: argparse.ArgumentParser) -> None:
    """Call this before parsing, because the parser's own errors would print the secret."""
    flags = {word.partition("=")[0].lower().replace("_", "-") for word in words}
    for name, field in fields(Settings).items():
        flag = "--" + name.replace("_", "-")
        if field.metadata["secret"] and flag in flags:
            parser.error(
                f"there is no {flag}, because other users can read a command line. "
                f"Set {PREFIX}{name.upper()}, or pass {flag}-file."
            )


def load(group: type[Group], arguments: argparse.Namespace) -> Group:
    """One file serves every command, so each takes its own settings and passes over the rest."""
    given = _from_file(arguments.config) | _from_variables() | vars(arguments)
    return build(group, {name: given[name] for name in fields(group) if name in given})


def _from_file(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise StreamerError(f"Cannot read the config {path}: {error}.") from None
    given = {name.replace("-", "_"): value for name, value in table.items()}
    refuse_unknown(given, fields(Settings), f" in {path}")
    return given


def _from_variables() -> dict[str, str]:
    # Kubernetes sets these for every service whose name starts with "streamer".
    injected = ("_SERVICE_HOST", "_SERVICE_PORT", "_TCP", "_UDP")
    given = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(PREFIX)
        and value
        and not value.startswith(("tcp://", "udp://"))
        and not any(part in name for part in injected)
    }
    refuse_unknown(given, [PREFIX + name.upper() for name in fields(Settings)])
    return {name.removeprefix(PREFIX).lower(): value for name, value in given.items()}
