"""Inference engines. Each turns a prompt and a grammar into tokens, margins and a logits digest."""
