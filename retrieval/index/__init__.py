"""Which rows are candidates: one scope's FAISS index, inverted index and columns."""
