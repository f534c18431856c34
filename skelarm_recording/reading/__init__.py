"""`open_recording`: finding the format and the parts of a path, and calling their reader."""
