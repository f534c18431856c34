"""The care of the output folder: recovery at the start, ``keep_size`` and ``on_saved``."""
