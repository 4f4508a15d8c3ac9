"""The statistical models, as kernels over pooled arrays."""
