"""Train a reranker and write its checkpoint. Needs the `rerank` extra; searches never import it."""
