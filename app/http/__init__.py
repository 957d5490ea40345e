"""HTTP code shared by the API and the console: access, limits, paging, files and errors."""
