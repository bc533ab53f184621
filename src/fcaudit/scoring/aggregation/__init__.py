"""Aggregation of a scoring plan's points into sums by series and by slice."""
