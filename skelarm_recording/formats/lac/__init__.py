"""The ``.lac`` archive: a gzipped tar of tables and images."""
