"""Losses and penalties without a closed form, by Newton's method or gradient descent."""
