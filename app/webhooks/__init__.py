"""Delivers events to the operator's endpoints as Standard Webhooks."""
