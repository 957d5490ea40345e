"""The job queue: one protocol, with a back end for each database."""
