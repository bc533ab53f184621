"""Option declarations, their validation, and settings files."""
