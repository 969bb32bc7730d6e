"""Whole-graph passes, one to a file."""
