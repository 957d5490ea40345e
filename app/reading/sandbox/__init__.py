"""Runs a reader in a child process, so that a hang or a crash costs one file."""
