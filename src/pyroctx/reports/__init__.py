"""Readers of run folders. They know files, and nothing of the bus or of the tools."""
