"""The pure core: its output depends on the events and the settings alone."""

from streamer.detector.detector import Detector
from streamer.detector.outcome import Census, Outcome, Scores

__all__ = ["Census", "Detector", "Outcome", "Scores"]
