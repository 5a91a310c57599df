"""The claims about a PyTorch or JAX model. They are those about a score, tested on the loss and on projections."""
