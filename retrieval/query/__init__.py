"""What a query asks for. Nothing here needs an index."""
