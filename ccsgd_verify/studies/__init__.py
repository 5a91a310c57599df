"""Studies that put CCSGD beside the baselines."""
