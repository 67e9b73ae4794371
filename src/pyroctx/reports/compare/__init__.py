"""Comparing runs: what changed, how much of that may be noise, and what should fail a build."""
