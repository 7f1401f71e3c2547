"""Adapters for frameworks, as in `retrieval.integrations`."""
