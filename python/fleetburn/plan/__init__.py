"""What to do on a host, and how to read it from what users type."""
