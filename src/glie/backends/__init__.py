"""Code generation. Only this package uses the private APIs of Numba and LLVM."""
