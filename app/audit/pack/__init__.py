"""Makes and checks packs: a period's events, the tables derived from them, and a sample."""
