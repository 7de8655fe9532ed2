"""A loss is its value, gradient and curvature in the linear predictor f = φ(x)·θ + b."""
