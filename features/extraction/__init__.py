"""Words in, arrays out."""
