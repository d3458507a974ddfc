"""The loops that repeat a request to a leader, and feed a subscription with the replies."""
