"""The detector's mathematics as plain functions of whole arrays, in the manner of SciPy.

Each file checks its arguments and then calls the same kernels as the streaming models. They are
independent of each other, so start with the one that you need.
docs/reference/stats.md has examples.
"""

from streamer.stats.kernel_density import KernelDensity
from streamer.stats.outliers import OutlierScores, outlier_scores
from streamer.stats.poisson import PoissonTest, poisson_tail, poisson_test

__all__ = [
    "KernelDensity",
    "OutlierScores",
    "PoissonTest",
    "outlier_scores",
    "poisson_tail",
    "poisson_test",
]
