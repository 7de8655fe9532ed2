"""What is learnt from held-out predictions: errors, probabilities, intervals and relevance."""
