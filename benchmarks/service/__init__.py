"""`streamer run` on a real broker, exactly once. Each part has a `measure(bench)`."""
