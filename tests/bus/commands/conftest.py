import pytest

from streamer.bus.state.checkpointer import Checkpointer


@pytest.fixture(autouse=True)
def no_routine_checkpoints(monkeypatch):
    """Whatever a test does after a partition's first checkpoint must then be replayed."""
    monkeypatch.setattr(Checkpointer, "due", False)
