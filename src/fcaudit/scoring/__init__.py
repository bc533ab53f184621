"""Scoring: select the rows of a `Dataset`, aggregate them to a grain, and evaluate the metrics."""
