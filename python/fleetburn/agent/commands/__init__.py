"""The commands that the collection's modules run on a host, from the library's archive."""
