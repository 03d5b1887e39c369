"""Bytes to upright sRGB pixels at working size."""
