"""The compiled engine. Nothing imports it until a run wants it."""
