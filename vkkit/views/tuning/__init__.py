"""Pictures of sweeps, comparisons and checks."""
