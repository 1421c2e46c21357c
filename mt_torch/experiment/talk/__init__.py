"""What the TALK recipe adds: a pool of corpora, models of its parts, and speech input."""
