"""From GLSL text to SPIR-V, and what that says of a shader's arguments."""
