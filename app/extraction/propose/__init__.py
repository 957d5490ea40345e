"""Lists each field's candidates, and the passages that hold them."""
