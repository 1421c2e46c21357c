"""Raw text to the tokens that models see, and back."""
