"""The expressions of checks and computed fields: their syntax, operands and evaluation."""
