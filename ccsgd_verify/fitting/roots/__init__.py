"""The naive root, and the ways from it to the corrected one. ``choice`` has the table that picks one."""
