"""Text to terms and passages."""
