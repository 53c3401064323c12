"""The coordinator's work. It keeps nothing that it can't learn again from others."""
