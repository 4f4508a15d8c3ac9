"""Streaming anomaly detection with a false-alarm rate that holds."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamer.detector import Detector

__all__ = ["Detector"]


def __getattr__(name: str) -> Any:
    # Importing numba takes longer than printing `--help` should.
    if name == "Detector":
        from streamer.detector import Detector

        return Detector
    raise AttributeError(f"module 'streamer' has no attribute {name!r}")
