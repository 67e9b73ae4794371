"""From rows to text, JSON, CSV and HTML."""
