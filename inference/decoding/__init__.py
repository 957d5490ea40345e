"""Turns logits into tokens under a grammar, or checks a stored answer against them."""
