"""Lists, counts and exports conclusions."""
