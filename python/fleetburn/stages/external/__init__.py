"""Runs and watches the external programs of the stages `application` and `program`."""
