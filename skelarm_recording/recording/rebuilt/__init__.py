"""Messages for a recording that holds only channels and images, such as a state log."""
