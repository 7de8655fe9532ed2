"""From what the user passed to encoded rows: inputs, targets and columns."""
