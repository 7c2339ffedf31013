"""Finds a shader's bugs: rewrites it to log each access, runs it, and analyses the log."""
