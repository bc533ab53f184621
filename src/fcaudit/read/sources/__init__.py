"""Readers that turn bytes into columns. Higher layers do not know where a table is stored."""
