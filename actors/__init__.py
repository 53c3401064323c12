"""The Ray actors: thin shells that do I/O for the rest of shoal."""
