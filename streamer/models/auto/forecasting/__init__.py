"""Stage 1: what the next value should be, and how far off it may be.

A forecast is a level plus a rhythm. There are three *horizons*: the fast level follows the last
two values, the medium one the last eight, and the slow one about half a day. Each can ride on no
rhythm, on the daily one or on the weekly one, and takes whichever has erred least. Every update is
cut to a few usual errors, so that an incident teaches little.

`records.py` lists what is kept. `prediction.py`, the place to start, makes a forecast from that,
and `updates.py` learns from the event. Both use the rhythms of `profiles.py` and the usual error of
`noise.py`.
"""
