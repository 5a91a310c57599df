"""The optional checks: one file for each theorem about variances, rates and limit laws."""
