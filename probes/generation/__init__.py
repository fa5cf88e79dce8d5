"""`probe generate`: a corpus of a model's own replies."""
