"""Commands that measure answers, learn from reviews, and promote better answers."""
