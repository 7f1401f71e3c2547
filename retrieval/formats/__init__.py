"""Bring memories in from the files that people have, and get them all out again."""

from retrieval.formats.exporting import export_file
from retrieval.formats.importing import import_file
from retrieval.formats.summary import ImportSummary

__all__ = ["ImportSummary", "export_file", "import_file"]
