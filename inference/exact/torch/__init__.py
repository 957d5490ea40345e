"""The back end for any device of torch's: numerics 2 in stock operations."""
