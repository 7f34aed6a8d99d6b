"""Tabular reinforcement learning at the speed of C, graded against the exact optimum."""

import sys

import lazy_loader

from glie.utils.delegation import register_delegate
from glie.utils.encoding import enable_transliteration

# The public names are listed in __init__.pyi. They load on first use, so that
# `glie --help` never waits for Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"

register_delegate("glie.api.delegate")

# Results print with γ and arrows, on which print() would raise if the output is in cp1252.
enable_transliteration(sys.stdout)
