"""Bring memories in from the files that people have, and get them all out again."""

from typing import TYPE_CHECKING

from retrieval.system.lazy import lazy_names

if TYPE_CHECKING:
    from retrieval.formats.exporter import export_file
    from retrieval.formats.importer import import_file
    from retrieval.formats.spool import ImportSummary
else:
    _HOMES = {"ImportSummary": "spool", "export_file": "exporter", "import_file": "importer"}
    __getattr__ = lazy_names(__name__, _HOMES)

__all__ = ["ImportSummary", "export_file", "import_file"]
