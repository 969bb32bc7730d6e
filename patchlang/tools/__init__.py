"""Commands other than `apply`, as functions that print nothing."""
