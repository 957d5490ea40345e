"""Search by words and by ranges: what is indexed, and what a query means."""
