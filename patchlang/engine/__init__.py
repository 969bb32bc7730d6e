"""Runs statements: selects nodes, evaluates expressions and makes the edits."""
