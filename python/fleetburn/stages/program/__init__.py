"""The stage `program` runs a program of the operator's own."""
