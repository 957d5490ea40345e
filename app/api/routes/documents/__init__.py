"""Routes that send, read, review, keep and find documents."""
