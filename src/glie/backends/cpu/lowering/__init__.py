"""Numba typing and LLVM lowering of the operations that `glie.kernels` declares.

Importing a module of this package registers its operations. `compiler` imports them all.
"""
