"""Reading the examples of the manual, running them, and checking those that cannot run."""
