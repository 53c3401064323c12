"""The files that `shoal new` writes."""
