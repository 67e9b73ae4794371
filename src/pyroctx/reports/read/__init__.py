"""From a run's folder to the contents of its files, and to the readers that know each tool."""
