"""What happens in the newest golden ledger. Each module has one function, `story()`.

The stories run in the order of their names, in one ledger and a scratch folder, after `opening`
in `golden.py`. Each uses an extractor and documents of its own, and no model larger than
SmolLM2-135M.
"""
