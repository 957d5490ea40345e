"""What is stored: events, envelopes, parts and their canonical bytes."""
