"""The shipped reranker. README.md beside this file is its model card."""
