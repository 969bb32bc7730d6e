"""The use-def graph, its edit primitives, op definitions and tensors."""
