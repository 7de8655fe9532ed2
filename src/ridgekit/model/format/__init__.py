"""The model file. docs/model-file.md is its specification."""
