"""Reshaping of the input rows of a series and period into one row per origin."""
