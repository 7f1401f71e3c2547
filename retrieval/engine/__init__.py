"""What one open store holds, and the reads that need no ranking."""
