"""Every corpus format, read into the same tables."""
