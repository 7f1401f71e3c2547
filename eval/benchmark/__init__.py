"""Time memsift beside its peers. It runs from a clone, as docs/speed.md says."""
