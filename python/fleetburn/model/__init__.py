"""The types that the rest of the library exchanges: plans, records, findings and reports."""
