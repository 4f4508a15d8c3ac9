"""The default model. Start with `model.py`."""
