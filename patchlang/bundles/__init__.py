"""SavedModels and checkpoints: the part that a patch sees, the way back to a whole one, and freezing."""
