"""From settings and rows to a model: routes, searches, the blend, and what is learnt from held-out residuals."""
