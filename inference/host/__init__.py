"""The machine that an engine runs on: its cores and its disk cache."""
