"""The life of a run: start-up, sessions, launchers and exit."""
