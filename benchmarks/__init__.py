"""Speed beside the alternatives. Run `python -m benchmarks --help`."""
