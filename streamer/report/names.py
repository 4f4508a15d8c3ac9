"""Shortens long keys for the page, keeping the parts that tell similar keys apart."""

import re
from collections import defaultdict
from collections.abc import Iterable

LONGEST = 56  # characters
MOST_PARTS = 64  # The rest of a key counts as its last part.
# A key is cut after each separator, but not inside the quoted value of a label.
PART = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,{}/.:|])+[,{/.:|]?|.', re.DOTALL)

Parts = dict[str | int, str]  # A label is found by its name, and any other part by its place.


def short_names(keys: Iterable[str]) -> dict[str, str]:
    """A name for each key. Different keys get different names, even if those stay long."""
    families: dict[str, dict[str, Parts]] = defaultdict(dict)
    for key in keys:
        parts = _parts(key)
        families[parts.get(0, "")][key] = parts
    return {key: name for family in families.values() for key, name in _shorten(family).items()}


def _parts(key: str) -> Parts:
    texts = PART.findall(key)
    texts[MOST_PARTS:] = filter(None, ["".join(texts[MOST_PARTS:])])
    parts: Parts = {}
    for place, text in enumerate(texts):
        label, equals, _ = text.partition("=")
        parts[label if place and equals and label not in parts else place] = text
    return parts


def _shorten(family: dict[str, Parts]) -> dict[str, str]:
    """The keys share their first part. The parts that vary least among them are left out first."""
    spellings = defaultdict(set)
    for parts in family.values():
        for role, text in list(parts.items())[1:]:
            if text != "}":
                spellings[role].add(text)
    roles = sorted(spellings, key=lambda it: (len(spellings[it]), -max(map(len, spellings[it]))))
    names, hidden = {key: key for key in family}, set[str | int]()
    for role in roles[:MOST_PARTS]:
        long = [key for key, name in names.items() if len(name) > LONGEST]
        shorter = names | {key: _spell(family[key], hidden | {role}) for key in long}
        if len(set(shorter.values())) == len(names):
            names, hidden = shorter, hidden | {role}
    return names


def _spell(parts: Parts, hidden: set[str | int]) -> str:
    return re.sub("…+", "…", "".join("…" if it in hidden else text for it, text in parts.items()))
