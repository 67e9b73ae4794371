"""The library that watches for libroctx64. It has no Python."""
