"""What bench.py measures. Each measure takes a number of repeats, or None for its own, and yields rows."""
