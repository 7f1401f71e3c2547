"""Work on a whole store: describe it, check it, copy it, or move it to another embedder."""
