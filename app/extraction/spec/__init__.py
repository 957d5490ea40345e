"""The extractor's definition, and the files and templates that it is written in."""
