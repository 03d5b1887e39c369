"""How an image becomes a row of parts. Nothing outside this package asks which recipe it has."""
