"""The detector's mathematics for whole arrays, in SciPy's manner."""

from streamer.stats.density import KernelDensity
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
