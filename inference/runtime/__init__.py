"""What engines share at run time: request checks, threads and event loops."""
