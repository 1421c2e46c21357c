"""A small attentional translation model, trained on the same corpus as a system."""
