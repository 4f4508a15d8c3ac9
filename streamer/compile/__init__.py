"""Turns the detector's Python kernels into machine code, with numba.

Start with `jit.py`, which has the four decorators that the rest of the code uses. The other files
each extend numba in one way: `linking.py` compiles kernels only as part of a loop, `binding.py`
lets kernels call methods, `cache.py` keeps machine code on disk, `borrowing.py` lets kernels
call SciPy, and `prefetch.py` lets loops load memory ahead of time.

No other package imports numba or uses a private name of SciPy. Those names can change in any
release, which is why numba's version is bounded. `tests/compile/test_internals.py` fails if one of
them goes away. Importing this package changes nothing for other numba code in the same process.
"""
