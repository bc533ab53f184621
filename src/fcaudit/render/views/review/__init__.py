"""The verdict and the tables of the `review` and `explain` commands."""
