"""Whether two pictures are one photo, by their aligned pixels. It depends on no index's features."""
