"""From drains of messages to finished files: for the recorder, for bags and after a kill."""
