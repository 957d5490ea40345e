"""The pages on which an extractor is defined, tried, measured and promoted."""
