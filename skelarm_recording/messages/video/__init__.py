"""Video streams: their packets, and encoding and decoding them."""
