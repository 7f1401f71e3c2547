"""The default embedder. README.md beside this file is its model card."""
