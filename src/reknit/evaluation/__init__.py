"""Hide known cells, fill them with several methods, and rank the methods."""
