"""How kernels are compiled. No other code touches numba's internals or llvmlite."""
