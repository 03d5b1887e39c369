"""Recipes, vector quantisation, histogram parts and distances: the one path from bytes to features."""
