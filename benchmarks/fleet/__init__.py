"""What a whole fleet pages. Each module runs by itself, and `benchmarks.fleet` runs both."""
