"""From arriving data to files: sampling, queues, health and episodes."""
