"""A classifier for each layer, with its controls."""
