"""Which solver a candidate gets."""
