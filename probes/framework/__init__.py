"""What all probes share: their contract, and how they are found, fed, run and stored."""
