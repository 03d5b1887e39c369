"""A shop's own export, in which a product has several rows and a row several photos."""
