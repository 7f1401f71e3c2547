"""`memsift.formats` has the same names as `retrieval.formats`."""

from retrieval.formats import *  # noqa: F403
