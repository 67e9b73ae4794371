"""Tools in a program with no Python in it: its start-up in C, and its helper process."""
