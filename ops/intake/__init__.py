"""Measures intake: kinds, boundaries and mailboxes. Run `python -m ops.intake --help`."""
