"""A hash of all the source that can change the kernels' machine code."""

import hashlib
import re
from pathlib import Path

# Parsing every file with `ast` would add a third of a second to each start. A pattern is enough,
# because the linter forbids relative imports and a test compares the result with the true graph.
_IMPORT = re.compile(r"(?:from|import) (streamer[\w.]*)(?: import (\([^)]*\)|.*))?")


def fingerprint(package: Path) -> str:
    sources = kernel_sources(package)
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


def kernel_sources(package: Path) -> dict[str, str]:
    """The text of each module that defines kernels, and of all that those import, however deeply.

    numba copies the constants and record layouts that a kernel uses into its machine code, so a
    file can shape a kernel without holding one.
    """
    sources = {_module(package, path): path.read_text("utf-8") for path in package.rglob("*.py")}
    waiting = [name for name, text in sources.items() if "streamer.compile" in text]
    reached: dict[str, str] = {}
    while waiting:
        name = waiting.pop()
        if name in sources and name not in reached:
            reached[name] = sources[name]
            for module, members in _IMPORT.findall(sources[name]):
                found = [f"{module}.{member}" for member in re.findall(r"\w+", members)]
                # `from package import module` does not depend on the package's own `__init__.py`.
                only_modules = found and all(member in sources for member in found)
                waiting += found if only_modules else [module, *found]
    return reached


def _module(package: Path, path: Path) -> str:
    parts = path.relative_to(package).with_suffix("").parts
    return ".".join(("streamer", *parts)).removesuffix(".__init__")
