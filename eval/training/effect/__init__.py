"""What the shipped reranker gains. It is not in the wheel, and runs from a clone."""
