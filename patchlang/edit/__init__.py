"""Edits as statements and passes need them, made of the graph's primitives."""
