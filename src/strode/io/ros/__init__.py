"""ROS bags and MCAP files: how messages are stored, and how they become rows."""
