"""Records and files to columns, and back."""
