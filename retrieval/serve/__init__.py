"""Servers that are thin over a Retriever. Each needs its own extra."""
