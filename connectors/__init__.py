"""Everything that speaks to an outside library."""
