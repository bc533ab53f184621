"""Utilities that every layer uses: errors, limits, formatting and name matching."""
