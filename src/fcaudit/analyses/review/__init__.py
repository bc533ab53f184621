"""The sections of `review` and `explain`."""
