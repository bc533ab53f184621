"""Pure functions that parse text: dates, numbers, labels and column names."""
