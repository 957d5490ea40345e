"""Checks the whole ledger against its hashes and checkpoints."""
