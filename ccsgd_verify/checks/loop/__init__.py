"""The claims about a training loop: what the kinds of loop share, then a folder for each kind."""
