"""The Python face: scikit-learn estimators, and the same methods on a loaded model without scikit-learn."""
