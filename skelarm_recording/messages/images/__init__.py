"""Images: as pixels, as image files, and as messages."""
