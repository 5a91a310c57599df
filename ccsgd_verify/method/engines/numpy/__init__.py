"""A loop in Python around the score: ``engine`` takes the steps, on ``blocks`` of points, through ``calls``."""
