"""What makes a function a stage: argument trees, search spaces, tuned defaults, checks and plans."""
