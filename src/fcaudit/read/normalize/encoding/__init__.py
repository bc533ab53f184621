"""Encoding of the labels and periods of a table as integer codes."""
