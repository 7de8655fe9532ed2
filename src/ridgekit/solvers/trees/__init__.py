"""Gradient-boosted trees. LightGBM grows them, and is not needed to predict."""
