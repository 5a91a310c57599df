"""Three implementations of the same steps, kept independent so that each tests the others."""
