"""The gateway: a server on loopback that sees, prices and replays the agent's model calls."""
