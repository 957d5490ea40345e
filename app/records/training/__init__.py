"""Fits heads to reviewed documents and records them; retires and erases them."""
