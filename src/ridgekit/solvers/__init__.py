"""Ways of solving one problem for many α and of scoring each on held-out rows."""
