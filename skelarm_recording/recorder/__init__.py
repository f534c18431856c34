"""The live recorder: its commands, its log, the black box, and the Python recorders."""
