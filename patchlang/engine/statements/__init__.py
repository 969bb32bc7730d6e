"""One function for each kind of statement."""
