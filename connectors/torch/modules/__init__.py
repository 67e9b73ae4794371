"""Follows module calls for the instrumenter `torch`, and splits backward passes by them."""
