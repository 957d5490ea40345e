"""Commands that explain answers, and prove the ledger to others."""
