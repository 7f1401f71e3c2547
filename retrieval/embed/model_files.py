"""Which files a model has, and a folder that holds the ones that are needed."""

import json
import logging
import mmap
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from retrieval.embed.hub import FETCH_COMMAND, TOKENIZER_FILE
from retrieval.errors import EmbedderError
from retrieval.system.libraries import first_line

# The full-precision file comes first, because it gives the vectors that transformers gives.
_ONNX_FILES = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
# A tensor's entry for its file, in protobuf. The base install has no library to parse that.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f])(?=(.{1,127}))", re.DOTALL)
_SETTINGS = (".json", ".txt", ".model")
_OTHER_RUNTIMES = ("onnx", "openvino")


class ModelFiles(NamedTuple):
    source: str
    """A hub id or a folder."""
    names: list[str]
    """Of all the model's files, downloaded or not."""
    folder: Path | None
    """None if nothing has been downloaded yet."""

    @property
    def onnx(self) -> str | None:
        """The weights that onnxruntime would run, if the model has all that it needs for that."""
        found = (name for name in _ONNX_FILES if name in self.names)
        return next(found, None) if TOKENIZER_FILE in self.names else None

    @property
    def has_safetensors(self) -> bool:
        return any(name.endswith(".safetensors") and "/" not in name for name in self.names)

    def fetch(self, onnx: str | None) -> Path:
        """A folder with these ONNX weights, or with None the safetensors, and all settings.

        It touches the network only if one of those files is missing.
        """
        folder = self._fetch([name for name in self.names if _is_needed(name, onnx)])
        if onnx and (weights := [one for one in _beside(folder, onnx) if one in self.names]):
            self._replace(folder=folder)._fetch(weights)
        return folder

    def _fetch(self, wanted: list[str]) -> Path:
        if self.folder and all((self.folder / name).is_file() for name in wanted):
            return self.folder
        from huggingface_hub import snapshot_download

        try:
            # A model that is partly here is completed in the same revision.
            revision = self.folder.name if self.folder else None
            folder = Path(snapshot_download(self.source, revision=revision, allow_patterns=wanted))
            if missing := [name for name in wanted if not (folder / name).is_file()]:
                raise FileNotFoundError(f"{missing[0]} is missing")
        except Exception as error:
            raise _not_fetched(self.source, error) from error
        _remember(folder, self.names)
        return folder


def find_files(source: str) -> ModelFiles:
    """The hub's cache may hold only some of a model's files, and a missing one can change its
    vectors without any error. So the hub is asked for the whole list, once for each revision.
    """
    if (folder := Path(source)).is_dir():
        return ModelFiles(source, _present(folder), folder)
    if folder.is_absolute():
        raise EmbedderError(f"The embedder's folder {source} does not exist.")
    from huggingface_hub import list_repo_files, try_to_load_from_cache

    cached = None
    try:
        config = try_to_load_from_cache(source, "config.json")
        cached = Path(config).parent if isinstance(config, str) else None
        if cached:
            with suppress(OSError, ValueError):
                return ModelFiles(source, json.loads(_listing(cached).read_bytes()), cached)
        names = list_repo_files(source, revision=cached.name if cached else None)
    except Exception as error:
        if cached is None:
            raise _not_fetched(source, error) from error
        logging.getLogger("memsift").warning(
            f"The hub cannot be asked whether {source} is whole, so it is used as it is cached. "
            f"Run `{FETCH_COMMAND} --embedder {source}` once while online."
        )
        return ModelFiles(source, _present(cached), cached)
    if cached:
        _remember(cached, names)
    return ModelFiles(source, names, cached)


def _beside(folder: Path, onnx: str) -> set[str]:
    """The files that a large graph names as holding its weights."""
    with suppress(ValueError), (folder / onnx).open("rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as graph:
            names = {rest[: ord(size)] for size, rest in _LOCATION.findall(graph)}
        return {str(PurePosixPath(onnx).parent / one.decode(errors="replace")) for one in names}
    return set()


def _is_needed(name: str, onnx: str | None) -> bool:
    path = PurePosixPath(name)
    if name == onnx:
        return True
    is_weights = path.suffix == ".safetensors" and (onnx is None or len(path.parts) > 1)
    return path.parts[0] not in _OTHER_RUNTIMES and (is_weights or path.suffix in _SETTINGS)


def _present(folder: Path) -> list[str]:
    found = (path for pattern in ("*", "*/*") for path in folder.glob(pattern))
    return [path.relative_to(folder).as_posix() for path in found if path.is_file()]


def _listing(snapshot: Path) -> Path:
    """A snapshot's folder is named after its commit, whose files never change."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "memsift", "listings", f"{snapshot.name}.json")


def _remember(snapshot: Path, names: list[str]) -> None:
    # With a cache that cannot be written, the hub is asked again next time.
    with suppress(OSError):
        _listing(snapshot).parent.mkdir(parents=True, exist_ok=True)
        _listing(snapshot).write_text(json.dumps(names), "utf-8")


def _not_fetched(source: str, error: Exception) -> EmbedderError:
    return EmbedderError(
        f"The embedder {source} is not a folder, and downloading it from the hub failed "
        f"({first_line(error)}). Check the name, and run `{FETCH_COMMAND} --embedder {source}` "
        f"while online. For a model on a server, name it openai:{source}."
    )
