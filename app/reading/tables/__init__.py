"""A reading's tables: those that its reader stored, and those found in its plain text."""
