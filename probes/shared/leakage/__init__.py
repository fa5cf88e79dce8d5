"""Keeping related examples out of each other's test."""
