"""The steps of a write and of a search, in order, behind the Retriever."""
