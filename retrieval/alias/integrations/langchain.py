"""`memsift.integrations.langchain` has the same names as `retrieval.integrations.langchain`."""

from retrieval.integrations.langchain import *  # noqa: F403
