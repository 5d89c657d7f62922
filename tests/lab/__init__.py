"""Real systems to run ebb against, for the system tests and the benchmark."""
