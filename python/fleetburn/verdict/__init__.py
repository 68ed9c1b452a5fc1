"""Pure rules over records. Nothing here reads a file, a clock or a GPU."""
