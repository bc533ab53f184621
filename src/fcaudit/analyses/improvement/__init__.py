"""The replay of `improve`, which tests remedies on forecasts that they were not fitted on."""
