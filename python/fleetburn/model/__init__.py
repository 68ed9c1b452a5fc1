"""Defines the types that the library exchanges: plans, records, findings and reports."""
