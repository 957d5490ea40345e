"""Linear models, fitted in arithmetic that gives the same bits on any machine."""
