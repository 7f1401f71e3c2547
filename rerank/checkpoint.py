"""Verify a checkpoint folder. What is returned is the bytes that were checked."""

import os
import re
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

MANIFEST = "SHA256SUMS"
SHIPPED_SHA256 = "140ddd8a505c7381aec650b5be2d0532e2c76e835b64b6a6704c2b8d2ad412ff"

# LycheeMem's BERT-tiny memory reranker v0.1.0 has no SHA256SUMS; these are its published digests.
_LYCHEEMEM = {
    "config.json": "ed54572648824881775812e8b2b0af9be1b720ebdbdf2d1b7c0d976c4ca14c8a",
    "model.safetensors": "0a328c53b55cbd49aeec0a44e6b9e2d02d09539e6784d93fc515ba815261fca0",
    "run_meta.json": "7841bca86e19c72c1cd0f4834efb5c413975ad01ffc5c7020328f4cc62b70536",
    "special_tokens_map.json": "b6d346be366a7d1d48332dbc9fdf3bf8960b5d879522b7799ddba59e76237ee3",
    "tokenizer_config.json": "e711904cac23112776b678356ccf702cf934babaa01125f698ac43bf9ad38e73",
    "vocab.txt": "07eced375cec144d27c900241f3e339478dec958f92fddbc551f295c992038a3",
}
# Leaving one of these out would quietly change the scores, so each must be listed if present.
_STANDARD_FILES = tuple(_LYCHEEMEM)
_LISTED_SUFFIXES = (".json", ".md", ".model", ".onnx", ".safetensors", ".txt")
_LINE = re.compile(r"([0-9a-fA-F]{64}) [ *](?:\./)?([^\x00-\x1f\\:]+)")


class CheckpointError(Exception):
    """A checkpoint cannot be trusted or used."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:1000] or type(error).__name__


def shipped_folder() -> Path:
    return Path(str(files("rerank.checkpoints")))


def read_verified(path: str | os.PathLike[str] | None, pin: str | None = None) -> dict[str, bytes]:
    """Every listed file's content, by name. `pin` is the expected digest of the manifest."""
    folder = shipped_folder() if path is None else Path(path).expanduser()
    if not folder.is_dir():
        raise CheckpointError(f"{folder} is not a folder. A checkpoint is never downloaded.")
    pins = [pin, SHIPPED_SHA256 if folder.resolve() == shipped_folder().resolve() else None]
    if not any(pins) and not (folder / MANIFEST).exists():
        return _read_lycheemem(folder)
    manifest = _read(folder, MANIFEST)
    found = sha256(manifest).hexdigest()
    for expected in filter(None, pins):
        if found != expected.lower():
            raise CheckpointError(f"{folder / MANIFEST} has the digest {found}, not {expected}.")
    digests = _parse_manifest(manifest, folder)
    contents = _read_checked(folder, digests, MANIFEST)
    for name in _STANDARD_FILES:
        if name not in digests and (name == "config.json" or (folder / name).exists()):
            raise CheckpointError(f"{name} is not listed in {folder / MANIFEST}.")
    return contents


def write_manifest(folder: Path) -> str:
    """List the folder's model files in its SHA256SUMS, and return that file's digest."""
    has_weights = any(folder.glob("*.safetensors")) or any(folder.glob("*.onnx"))
    if not ((folder / "config.json").is_file() and has_weights):
        raise CheckpointError(
            f"{folder} needs config.json and model.safetensors. Pickled weights are never loaded."
        )
    paths = sorted(p for p in folder.iterdir() if p.is_file() and p.suffix in _LISTED_SUFFIXES)
    manifest = "".join(f"{sha256(p.read_bytes()).hexdigest()}  {p.name}\n" for p in paths).encode()
    (folder / MANIFEST).write_bytes(manifest)
    return sha256(manifest).hexdigest()


def _parse_manifest(manifest: bytes, folder: Path) -> dict[str, str]:
    digests: dict[str, str] = {}
    for number, line in enumerate(manifest.decode("utf-8-sig", "replace").split("\n"), 1):
        if not line.strip(" \r"):
            continue
        where = f"Line {number} of {folder / MANIFEST}"
        if not (match := _LINE.fullmatch(line.removesuffix("\r"))):
            raise CheckpointError(f"{where} is not in sha256sum's format.")
        digest, name = match[1].lower(), match[2]
        if name.startswith("/") or ".." in name.split("/"):
            raise CheckpointError(f"{where} names {name}, which is outside the folder.")
        if digests.setdefault(name, digest) != digest:
            raise CheckpointError(f"{where} gives {name} a second digest.")
    return digests


def _read_lycheemem(folder: Path) -> dict[str, bytes]:
    try:
        return _read_checked(folder, _LYCHEEMEM, "LycheeMem's published digests")
    except CheckpointError as error:
        raise CheckpointError(
            f"{folder} has no {MANIFEST}. If you trust its files, run `memsift checkpoint "
            f"--write {folder}`. (Nor is it LycheeMem's v0.1.0: {error})"
        ) from None


def _read_checked(folder: Path, digests: dict[str, str], source: str) -> dict[str, bytes]:
    contents = {}
    for name, digest in digests.items():
        contents[name] = _read(folder, name, f", which is named in {source},")
        if sha256(contents[name]).hexdigest() != digest:
            raise CheckpointError(f"{folder / name} does not match {source}.")
    return contents


def _read(folder: Path, name: str, aside: str = "") -> bytes:
    path = folder / name
    try:
        # Not a device or a pipe, which could be read for ever.
        if not path.is_file():
            raise CheckpointError(f"{path}{aside} is missing.")
        return path.read_bytes()
    except OSError as error:
        raise CheckpointError(f"{path}{aside} cannot be read: {error.strerror}.") from error
