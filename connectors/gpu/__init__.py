"""GPUs as a source of device work."""
