"""The arithmetic of docs/numerics.md in plain Python, which the kernels must equal."""
