"""From the contents of many files to one set of rows."""
