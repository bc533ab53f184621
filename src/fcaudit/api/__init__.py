"""The Python API. The top-level `fcaudit` package exports its public names."""
