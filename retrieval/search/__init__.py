"""The steps of a search. Start reading at pipeline.py."""
