"""Python that Numba compiles to machine code. Only the compiler process imports it."""
