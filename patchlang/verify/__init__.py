"""Runs the patched graph and the original on the same inputs, and compares them."""
