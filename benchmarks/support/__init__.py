"""What the benchmarks share: timing and tables, loads for the service, and the peers."""
