"""How messages become frames unless the user says otherwise, in a recorder and in a bag alike."""

#: Frames per second.
DEFAULT_RATE = 50.0
#: The seconds that a frame waits for late messages.
DEFAULT_REORDER_WINDOW = 0.15
