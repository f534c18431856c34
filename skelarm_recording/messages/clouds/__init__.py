"""Point clouds: their points, and the compact form in which they are stored."""
