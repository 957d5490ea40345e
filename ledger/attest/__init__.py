"""Has checkpoints cosigned and timestamped by outside parties, and keeps what they answer."""
