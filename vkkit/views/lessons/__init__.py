"""Pictures and steppers that show how a stage works."""
