"""Merkle proofs, signed notes and key handovers. Needs no database, only `cryptography`."""
