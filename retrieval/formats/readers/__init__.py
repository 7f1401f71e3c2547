"""One reader for each layout of file. `layouts.py` lists them."""
