"""Features that rescore n-best lists from any decoder (section 3 of the I2R paper)."""
