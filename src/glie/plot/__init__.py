"""Plots of worlds, runs, solutions, comparisons and sweeps. They need the extra `plot`.

Each function but `gif` takes a result and optional Matplotlib axes, and returns the axes. Numbers
and arrows appear when the cells are large enough, and colour scales are colour-blind-safe. Labels
are never parsed as mathematics. Korean, Chinese and Japanese labels use an installed font such as
Noto Sans CJK or Malgun Gothic.
"""

import lazy_loader

# Matplotlib is imported on first use, so that `from glie import *` works without it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
