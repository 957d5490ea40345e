"""Signs checkpoints, and keeps the signing key."""
