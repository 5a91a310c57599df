"""What several claims about a score have in common."""
