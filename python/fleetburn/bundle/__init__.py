"""The archive of evidence that a vendor gets for a failed host."""
