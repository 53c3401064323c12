"""The gateway: a Ray Serve deployment and its routes."""
