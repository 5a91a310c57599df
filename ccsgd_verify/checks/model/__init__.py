"""What is particular to a PyTorch or JAX model. For the other claims it is a score: its loss, and projections."""
