"""What the theorems predict: exact recursions and limit covariances. Formulas only; nothing is simulated."""
