"""An optional second opinion on the first stage's pool, from a small cross-encoder."""

from rerank.report import RerankReport
from rerank.settings import RerankSettings

__all__ = ["RerankReport", "RerankSettings"]
