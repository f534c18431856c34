"""Self-contained HTML pages: the report of a run, and that of a comparison."""
