"""Text to a typed tree with source spans."""
