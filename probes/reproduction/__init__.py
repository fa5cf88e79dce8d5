"""Both papers in one command: their data, experiments, claims and the report."""
