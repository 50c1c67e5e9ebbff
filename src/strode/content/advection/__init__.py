"""Evidence from frames whose content is carried along by one steady velocity field."""
