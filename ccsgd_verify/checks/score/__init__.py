"""The claims about a score, one to a file. ``checks.suites`` lists them in order."""
