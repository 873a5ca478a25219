"""The default engine: from codes to a trained, calibrated network, and back."""
