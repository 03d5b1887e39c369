"""Folders, archives and tables: listing what a source holds, and reading it."""
