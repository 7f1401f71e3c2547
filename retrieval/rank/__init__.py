"""What the query asks for, and what order follows. Functions over arrays; nothing is written."""
