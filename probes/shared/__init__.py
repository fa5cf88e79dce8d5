"""What probes share: their contract, folds and layers."""
