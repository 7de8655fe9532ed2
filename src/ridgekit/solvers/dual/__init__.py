"""The squared loss from the Gram matrix of the rows."""
