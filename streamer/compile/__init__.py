"""How kernels become machine code. Start with `jit.py`."""
