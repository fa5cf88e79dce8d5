"""`probe compare`: stored runs side by side."""
