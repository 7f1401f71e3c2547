"""What an agent does on top of search."""
