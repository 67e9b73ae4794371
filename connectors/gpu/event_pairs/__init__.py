"""The back end that times a region with a pair of GPU events."""
