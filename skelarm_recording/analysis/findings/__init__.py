"""What happened in a run: the findings that the report and the viewer show."""
