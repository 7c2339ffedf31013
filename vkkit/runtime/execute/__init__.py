"""Commands, and all that decides when and how they run."""
