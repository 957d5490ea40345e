"""The back end for a CPU: kernels that Numba compiles, and the weights and buffers they read."""
