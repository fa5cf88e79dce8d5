"""Classifiers, controls and intervals: arrays in, numbers out."""
