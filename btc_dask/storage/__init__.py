"""Locations, S3, the web and redaction; tables as files, and the one shuffle."""
