"""What a head chooses among: spans of a document, and their traits."""
