"""The recipe for the shipped reranker. It is not in the wheel, and runs from a clone."""
