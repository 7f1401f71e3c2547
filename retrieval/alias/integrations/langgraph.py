"""`memsift.integrations.langgraph` has the same names as `retrieval.integrations.langgraph`."""

from retrieval.integrations.langgraph import *  # noqa: F403
