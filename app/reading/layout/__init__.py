"""Word positions on a page, and the reading order that follows from them."""
