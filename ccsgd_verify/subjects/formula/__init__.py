"""Model formulas whose terms are evaluated after iV is added to the variables that are measured with error."""
