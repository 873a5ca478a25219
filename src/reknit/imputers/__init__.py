"""Imputer, ImageImputer, their methods and the model file."""
