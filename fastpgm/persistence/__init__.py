"""The model file, which docs/model-files.md describes."""
