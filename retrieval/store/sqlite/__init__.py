"""The store as one SQLite file, and the scratch files that use SQLite too."""
