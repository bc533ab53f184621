"""Rules for findings, gate checks and trends. They read scores and diagnostics, never rows."""
