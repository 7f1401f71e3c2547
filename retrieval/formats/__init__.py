"""Bring memories in from the files that people have, and get them all out again."""

from retrieval.formats.exporter import export_file
from retrieval.formats.importer import import_file
from retrieval.formats.summary import ImportSummary

__all__ = ["ImportSummary", "export_file", "import_file"]
