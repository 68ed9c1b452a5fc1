"""A run's folder, and the formats that a report is written in."""
