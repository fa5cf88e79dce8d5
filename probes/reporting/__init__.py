"""Figures, tables, pages and MLflow."""
