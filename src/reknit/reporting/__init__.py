"""One summary of a run, rendered as a page, as JSON or as figures."""
