"""One reading of a run's messages, which serves all detectors."""
