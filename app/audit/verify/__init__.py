"""Verifies a ledger, and makes and checks bundles."""
