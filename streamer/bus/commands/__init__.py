"""What the short-lived commands read from Kafka and write to it, one to a file."""
