"""Imputation of images. `imputer.py` is the way in, and `methods/` has one file per method."""
