"""The default model, in four stages that can be read one at a time.

1. `forecasting/` says what the next value should be, and how far off it may be.
2. `evidence.py` compares the event's errors with the series' own past.
3. `score.py` weighs that evidence with a small fitted network,
4. and turns the score into a p-value with a table from simulated healthy series.

`exact.py` and `drift.py` hold the tests that stand beside that score, and `verdict.py` combines
them all. `band.py` describes an event, and `learning.py` takes it in. `model.py` joins these
behind the interface of every model, and `state.py` lists what a series keeps. docs/auto.md
explains the whole without the code.
"""
