"""The two ways to a bus: NATS, and the gateway."""
