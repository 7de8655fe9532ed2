"""Learning a kernel's embedding, trend and α by gradient steps on the held-out loss of small blocks."""
