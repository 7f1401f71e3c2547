"""Which memories go into a prompt, and how they are written there."""
