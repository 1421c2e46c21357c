"""BLEU statistics as tensors, NIST, reports and significance."""
