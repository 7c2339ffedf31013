"""Stages that move the rows of an array."""
