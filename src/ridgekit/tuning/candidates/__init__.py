"""For each basis: the settings to try, and the best of them."""
