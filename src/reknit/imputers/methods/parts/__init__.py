"""Parts that the baselines and the published methods share."""
