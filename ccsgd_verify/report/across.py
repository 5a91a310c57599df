"""Figures across the subjects of a report, drawn from the evidence of their results."""

# The names of the evidence that the figures read.
BIAS_Z, UNCORRECTED_Z = "z-score of the bias", "z-score without the correction"
SLOPE_ON_M = "slope of log variance on log m"
MEASURED_RATE, PREDICTED_RATE = "measured slope of log error on log t", "predicted slope of log error on log t"
