"""The life of a run: start-up, launchers and exit."""
