"""Conversion of input tables to a `Dataset`, whose rows have fixed column names."""
