"""Tasks derived from annotation."""
