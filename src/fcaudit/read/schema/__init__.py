"""Schema inference: the column roles, the models and the layout of an input table."""
