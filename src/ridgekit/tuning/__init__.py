"""From settings and rows to a model: routes, searches, the blend, intervals and calibration."""
