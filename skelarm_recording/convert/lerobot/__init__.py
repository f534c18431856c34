"""From a recording to LeRobot episodes: its state, its action and its pictures."""
