"""The witness that an auditor runs, and the settings that name a ledger's own attesters."""
