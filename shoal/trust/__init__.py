"""What a client can check for itself: who signed an answer, and who can read a request."""
