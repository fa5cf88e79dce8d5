"""Finding a probe, executing it, and publishing its result."""
