"""Plumbing that every layer uses. It imports nothing else of this package."""
