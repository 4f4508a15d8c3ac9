"""Each feature at a size and at ten times that size, which may cost at most twelve times the time.

Start with `harness.py`. The other modules hold the cases, which go through the Python interface or
the command line, as users do.
"""
