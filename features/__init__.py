"""Text in, activations out."""
