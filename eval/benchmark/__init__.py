"""Time memsift beside its peers. It runs from a clone, as eval/README.md says."""
