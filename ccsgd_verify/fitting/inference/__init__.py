"""Standard errors, confidence limits and p-values."""
