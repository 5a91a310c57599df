"""The claims about a score, one to a file. ``suite`` lists them in order."""
