"""The rules on results, health and configuration. Each file holds one family of findings."""
