"""From labelled questions to what a reranker or an embedder is trained on."""
