"""What people do about measurement error other than CCSGD, and where each of those methods ends up."""
