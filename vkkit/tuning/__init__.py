"""Timing, sweeps and their files."""
