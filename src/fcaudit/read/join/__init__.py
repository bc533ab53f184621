"""Joins of the forecasts with the actuals, history, attributes, calendar and targets tables."""
