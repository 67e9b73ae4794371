"""What lets marks work inside other programs: torch.compile, IPython and pytest."""
