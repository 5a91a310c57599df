"""The laws of the measurement error U, each with the imaginary noise V that cancels it."""
