"""Reads the profiles that say what a runtime supports. The engine evaluates their selectors."""
