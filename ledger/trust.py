"""The first release's name for `onrecord.trusted_keys`.

The wheel also installs this one file as top-level `ledger/trust.py`, with no `__init__.py`.
That makes a namespace package, to which Python prefers any `ledger` package of the user's.
"""

from onrecord.proofs.trust import trusted_keys

__all__ = ["trusted_keys"]
