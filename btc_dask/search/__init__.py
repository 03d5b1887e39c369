"""Queries, filters and the scan, as maps over blocks of rows."""
