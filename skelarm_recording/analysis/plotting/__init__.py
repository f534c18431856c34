"""Plot channels: what to draw of a run, under which name, and against which limits."""
