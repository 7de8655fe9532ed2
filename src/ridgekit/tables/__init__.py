"""Reading and writing table files. Nothing here knows of models."""
