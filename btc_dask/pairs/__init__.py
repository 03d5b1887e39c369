"""Jobs over all pairs of items: each one's neighbours, and groups of the same photo."""
