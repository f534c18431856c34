"""Detectors of faults in a run's messages. Each keeps a summary of bounded size."""
