"""From evidence and a gap law to a posterior, and from that to times."""
