"""Workspaces: ledgers of their own that share servers, workers and models."""
