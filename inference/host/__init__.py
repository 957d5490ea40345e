"""The machine that an engine runs on: its cores, its devices and its disk cache."""
