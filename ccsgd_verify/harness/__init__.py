"""Plans the cases, seeds them, runs their stages and gathers a Report."""
