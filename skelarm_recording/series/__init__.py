"""Named numbers over time, read from every message; and conditions on them."""
