"""The claims of the method, tested on random problems and on the public functions. See docs/claims.md."""
