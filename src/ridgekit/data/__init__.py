"""Reading files, typing and encoding columns, and the sources that serve rows in blocks."""
