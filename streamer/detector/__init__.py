"""The detector, which turns batches of events into scores and alerts.

It knows no Kafka, file or wall clock, so its output depends on its events, its ticks and its
settings alone. Start with `detector.py`, the public class, and then `engine.py`, which takes
events through four stages:

1. Admit: `table/` finds each key's series, and `series/` turns its events into points.
2. Score: `scoring/pool.py` gives each point to its model, and follows the series' incident.
3. Judge: `scoring/budget.py` decides which incidents are pages.
4. Publish: `output/` builds the alerts.

`snapshots/` stores the state, and `changes.py` carries it over to other settings. `mutes.py` says
which points are kept from the models, `lessons.py` hands over models that were learned from
history, and `inspection/` answers questions about a series.
"""

from streamer.detector.detector import Detector
from streamer.detector.mutes import Mute, Unmute
from streamer.detector.outcome import Census, Outcome, Scores

__all__ = ["Census", "Detector", "Mute", "Outcome", "Scores", "Unmute"]
