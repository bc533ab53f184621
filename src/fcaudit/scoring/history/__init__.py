"""Values computed from historical actuals: scales, volumes and benchmark forecasts."""
