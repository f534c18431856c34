"""The command lines of ``ros2 bag``, and what each flag becomes here."""
