"""What the subscriptions need, with no ROS: which topics, when messages came, and what is lost."""
