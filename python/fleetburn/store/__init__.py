"""Reads and writes the stored files: records in every format, and the folder of a run."""
