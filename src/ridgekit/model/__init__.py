"""The frozen result of a fit: it predicts with NumPy alone, and is saved without pickle."""
