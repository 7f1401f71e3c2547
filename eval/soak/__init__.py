"""The soak test. It runs from a clone, and is not part of the wheel."""

from retrieval.eval.soak.run import soak as soak
