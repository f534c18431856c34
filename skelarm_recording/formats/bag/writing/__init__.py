"""Writing bags in MCAP, and taking up one that a killed recorder left."""
