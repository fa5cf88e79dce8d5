"""`probe apply`: a stored probe on new text."""
