"""The engine that gives the same bits on every CPU, as specified in docs/numerics.md."""
