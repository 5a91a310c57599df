"""How every check runs CCSGD near the optimum: in which coordinates, with what batch, and from which root."""
