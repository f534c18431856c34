"""From batches of messages to frames on a grid, and the health of each topic."""
