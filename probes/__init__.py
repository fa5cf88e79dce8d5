"""Experiments on stored activations."""
