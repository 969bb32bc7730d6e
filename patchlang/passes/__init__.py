"""Whole-graph passes, one to a file. `loops` and `tensor_lists` serve `unroll_loops`."""
