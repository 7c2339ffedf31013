"""Prefix sums, and the stages that add up or count."""
