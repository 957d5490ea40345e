"""What the API and the console share of HTTP: access, limits, paging, uploads and errors."""
