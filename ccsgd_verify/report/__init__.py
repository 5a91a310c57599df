"""A report as JSON, in the terminal and as a page. Renderers read results and compute no statistics."""
