"""Choosing out-of-domain data: by its closeness to a domain, and as parallel fragments."""
