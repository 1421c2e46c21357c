"""Long jobs and what they leave on disk: safe writing, stored tensors, cached steps, processes."""
