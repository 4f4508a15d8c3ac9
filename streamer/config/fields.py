"""Declaring a setting, and building settings from what users write."""

import dataclasses
import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import msgspec

from streamer.errors import StreamerError

Value = TypeVar("Value")
Group = TypeVar("Group")
URL = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:(\d{1,5}))?(/[\w./~%:-]*)?", re.ASCII)


def setting(default: Value, description: str, *, secret: bool = False) -> Value:
    """A dataclass field that is also a TOML key, a variable and (unless secret) a flag."""
    metadata = {"description": description, "secret": secret}
    return dataclasses.field(default=default, metadata=metadata, repr=not secret)


def fields(group: Any) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(group)}


def refuse_unknown(names: Iterable[str], known: Iterable[str], where: str = "") -> None:
    known = list(known)
    for name in names:
        if name not in known:
            closest = difflib.get_close_matches(name, known, n=1)
            cure = (
                f"Did you mean {closest[0]!r}?"
                if closest
                else "See docs/reference/configuration.md."
            )
            raise StreamerError(f"Unknown setting {name!r}{where}. {cure}")


def check_urls(name: str, urls: Iterable[str], credentials: str) -> None:
    """A wrong address is not quoted, since it may hold a password."""
    if not all((match := URL.fullmatch(url)) and int(match[3] or 0) < 65536 for url in urls):
        raise StreamerError(
            f"Wrong setting {name}. Write http://host:port or https://host:port/path, "
            f"and put any credentials in {credentials}."
        )


def build(group: type[Group], given: Mapping[str, Any]) -> Group:
    """Check and convert `given`. Text is read as the setting's type, and commas split a list."""
    declared = fields(group)
    refuse_unknown(given, declared)
    return group(**{name: _convert(declared[name], value) for name, value in given.items()})


def _convert(field: dataclasses.Field[Any], value: Any) -> Any:
    if isinstance(value, str) and isinstance(field.default, tuple):
        value = [part.strip() for part in _unbracketed(field, value).split(",") if part.strip()]
    elif hasattr(value, "tolist"):  # a NumPy scalar
        value = value.tolist()
    try:
        return msgspec.convert(value, field.type, strict=False)
    except msgspec.ValidationError as error:
        name, description = field.name, field.metadata["description"]
        if field.metadata["secret"]:
            raise StreamerError(f"Wrong setting {name}. {description}") from None
        cause = re.sub(r", got `str`|`", "", str(error))
        raise StreamerError(f"Wrong setting {name} = {value!r}: {cause}. {description}") from None


def _unbracketed(field: dataclasses.Field[Any], text: str) -> str:
    """A list of numbers may be written as in a file. In other lists, a bracket may be meant."""
    return text.strip("[] ") if field.type == tuple[float, ...] else text


def changed(old: Any, new: Any) -> set[str]:
    """The names of the settings that differ."""
    return {name for name in fields(type(old)) if getattr(old, name) != getattr(new, name)}
