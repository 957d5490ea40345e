"""Commands that extract, review, keep and erase documents."""
