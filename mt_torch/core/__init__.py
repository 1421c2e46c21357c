"""Ragged tensors, hashing, vocabularies, the kernel launcher, devices and storage."""
