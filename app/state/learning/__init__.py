"""What heads and thresholds are learned from, and what was learned."""
