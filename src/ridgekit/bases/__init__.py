"""A basis is a specification. Fitting it gives a map from encoded rows to features."""
