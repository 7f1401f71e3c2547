"""The nouns that every layer shares, and the checks on them."""
