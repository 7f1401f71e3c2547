"""Whether, and how, a search is reranked: the call, then the constructor, then the environment."""

import os

from rerank import RerankSettings
from rerank.settings import SWITCH, VARIABLES, is_switched_on, read_settings


class RerankChoice:
    def __init__(self, choice: bool | RerankSettings | None) -> None:
        # Copied now, so that a later `rerank=True` sees the environment of construction.
        names = (SWITCH, *VARIABLES.values())
        self._environ = {name: os.environ[name] for name in names if name in os.environ}
        self._settings: RerankSettings | None = None
        self.default: RerankSettings | None = None
        self.default = self.settle(is_switched_on(self._environ) if choice is None else choice)
        self._settings = self.default

    def settle(self, choice: bool | RerankSettings | None) -> RerankSettings | None:
        """The settings to use, or None for off."""
        if choice is None:
            return self.default
        if choice is True:
            self._settings = self._settings or read_settings(self._environ)
            return self._settings
        if choice is False:
            return None
        if not isinstance(choice, RerankSettings):
            raise TypeError(
                f"rerank must be True, False, None or a RerankSettings, not {choice!r}."
            )
        return choice
