"""What an agent does on top of search. It works the same on a Retriever and on a client."""

from retrieval.client.client import Client
from retrieval.retriever import Retriever

MemoryApi = Retriever | Client
