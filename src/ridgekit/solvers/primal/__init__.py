"""The squared loss with more rows than features, from the moments of the features."""
