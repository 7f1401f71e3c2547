"""Memory for coding agents, through their own hooks and settings."""
