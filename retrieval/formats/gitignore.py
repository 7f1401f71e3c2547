"""What the .gitignore files of a folder, and of the folders in it, leave out."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

# pathspec matches all that lies below a match too, where git judges each level by itself. They
# would differ after "!docs" or "docs/**", so patterns and paths end in a mark that no name has.
_FILE, _FOLDER, _EITHER = "\0f", "\0d", "\0?"


class GitIgnore:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._rules = cache(self._read_rules)

    def matches(self, path: Path, *, is_folder: bool) -> bool:
        """The caller must not ask about what lies in a folder that matched."""
        for folder, rules in self._rules(path.parent):
            marked = path.relative_to(folder).as_posix() + (_FOLDER if is_folder else _FILE)
            if (is_ignored := rules.check_file(marked).include) is not None:
                return bool(is_ignored)
        return False

    def _read_rules(self, folder: Path) -> list[tuple[Path, Any]]:
        """The nearest file comes first, since it overrules those above it."""
        above = [] if folder == self._root else self._rules(folder.parent)
        if not (file := folder / ".gitignore").is_file():
            return above
        from pathspec import PathSpec

        patterns: list[Any] = []
        for line in file.read_text("utf-8-sig", "surrogateescape").split("\n"):
            # Git passes over a pattern that it cannot read.
            with suppress(ValueError, re.error):
                patterns += PathSpec.from_lines("gitignore", [_marked(line)]).patterns
        return [(folder, PathSpec(patterns, backend="simple")), *above]


def _marked(pattern: str) -> str:
    pattern = re.sub(r"(?<!\\) +$", "", pattern)
    if pattern.endswith("\\"):
        # It matches nothing in git, and here it would escape the mark.
        return ""
    mark = _FOLDER if pattern.endswith("/") else _EITHER
    return re.sub(r"/\*\*$", "/**/*", pattern.removesuffix("/")) + mark
