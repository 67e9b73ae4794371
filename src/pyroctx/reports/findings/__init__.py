"""What to fix first. `rules.py` lists the rules, and docs/findings.md gives their thresholds."""
