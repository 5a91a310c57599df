"""One file per claim, and the instruments that they share. ``suites`` lists them."""
