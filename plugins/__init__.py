"""The built-in tools that measure."""
