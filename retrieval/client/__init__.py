"""The Retriever's calls on memories, answered by `memsift serve`."""
