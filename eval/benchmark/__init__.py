"""Time memsift beside its peers, in one run. Needs the `bench` extra; see docs/speed.md."""
