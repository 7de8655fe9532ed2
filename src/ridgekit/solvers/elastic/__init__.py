"""The lasso, the elastic net and sign constraints: fits in which coefficients can be exactly 0."""
