"""How a change reaches the store."""
