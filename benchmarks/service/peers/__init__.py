"""Other stream processors, set to the same job."""
