"""Snapshots, version records and retention."""
