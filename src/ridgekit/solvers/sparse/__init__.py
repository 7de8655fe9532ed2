"""The squared loss on large sparse matrices."""
