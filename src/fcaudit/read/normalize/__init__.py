"""Conversion of one input table to canonical rows: encode, filter, reshape and deduplicate."""
