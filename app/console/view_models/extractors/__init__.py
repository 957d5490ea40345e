"""What the pages of extractors show."""
