"""A secret `name` is given as text, usually in a variable, or in the file `name_file`."""

from pathlib import Path

from streamer.errors import StreamerError


def secret(settings: object, name: str) -> str | None:
    """The secret, if there is one. Its file is read on each call, so that it can be rotated."""
    text: str | None = getattr(settings, name)
    path = getattr(settings, f"{name}_file")
    if not path:
        return text
    if text:
        raise StreamerError(f"Both {name} and {name}_file are set. Keep one.")
    # Neither the path nor a decoding error is quoted: either may hold the secret itself.
    try:
        return Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise StreamerError(f"Cannot read {name}_file: {error.strerror}. Check its path.") from None
    except UnicodeError:
        raise StreamerError(f"Cannot read {name}_file. Save it as UTF-8 text.") from None
