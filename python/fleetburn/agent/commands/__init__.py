"""Holds the commands that the collection runs on a host, from the library's archive."""
