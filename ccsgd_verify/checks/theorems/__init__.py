"""The optional checks of the method's theorems, one in each file, and the premises that they share."""
