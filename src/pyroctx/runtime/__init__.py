"""Starting and finishing the tools of a process, and finding out which run it belongs to."""
