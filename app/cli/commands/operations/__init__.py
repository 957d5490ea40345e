"""Commands that run, set up and maintain the service."""
