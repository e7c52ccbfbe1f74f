"""The files of other people's networks, in a Hugging Face repository or in a folder."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .._digest import digest
from ..files.errors import Unavailable, reading

CONFIG = "config.json"
# In the order in which transformers and timm look for them.
WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"),
    *("pytorch_model.pth", "model.pth", "open_clip_model.safetensors", "open_clip_pytorch_model.bin"),
)
NAME = re.compile(r"(?:hf[-_]hub:)?([\w-][\w.-]*/[\w.-]+)(?:@([\w./-]+))?")
FILE_SUFFIXES = (".safetensors", ".pth", ".pt")


@dataclass(frozen=True)
class Repository:
    """A folder by its absolute path, or a repository of the hub by its name and a branch, tag or commit."""

    name: str
    revision: str | None = None

    @classmethod
    def named(cls, model: str | Path) -> Self | None:
        """From a folder, "owner/name" or "owner/name@revision"; None for anything else, such as a file."""
        path = Path(model).expanduser()
        if path.exists():
            return cls(str(path.resolve())) if path.is_dir() else None
        match = None if path.suffix in FILE_SUFFIXES else NAME.fullmatch(str(model))
        return cls(match[1], match[2]) if match else None

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    def file(self, name: str) -> Path | None:
        """None if there is no such file. The hub is asked only about a file that it was not asked about before."""
        if self.is_folder:
            return path if (path := Path(self.name, name)).is_file() else None
        from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        options: dict[str, Any] = {} if self.revision is None else {"revision": self.revision}
        if (cached := try_to_load_from_cache(self.name, name, **options)) is not None:
            return None if cached is _CACHED_NO_EXIST else Path(cached)
        try:
            return Path(hf_hub_download(self.name, name, **options))
        except Exception as error:  # the hub's client has no common base for its errors
            if isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError):
                return None
            raise Unavailable(self._failure(name, error)) from error

    def _failure(self, file: str, error: Exception) -> str:
        from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

        page, log_in = f"https://huggingface.co/{self.name}", "log in with `hf auth login`, or set HF_TOKEN"
        if isinstance(error, GatedRepoError):
            return f"{self.name} is gated: ask for access at {page}, and once it is granted, {log_in}"
        if isinstance(error, RepositoryNotFoundError):
            return f"{self.name} is neither a folder nor a public repository: check the name; if private, {log_in}"
        if isinstance(error, RevisionNotFoundError):
            return f"{self.name} has no revision {self.revision}: choose a branch, tag or commit that {page} lists"
        return (
            f"{file} of {self.name} is not cached, and could not be downloaded ({type(error).__name__}). Check the "
            f"name and the network; for a gated model, ask for access and {log_in}. Or fetch the files of {page} on "
            "another machine, and pass their folder in place of the name; for a ResNet's weights, pass that file's path"
        )

    def settings(self, file: str = CONFIG) -> dict[str, Any]:
        """What a JSON file holds; nothing if there is none."""
        if (path := self.file(file)) is None:
            return {}
        with reading(path):
            return dict(json.loads(path.read_bytes()))

    def pinned_by(self, file: Path) -> Self:
        """At the commit that one of its files is from, after which the hub's cache names that file's folder."""
        return self if self.is_folder else type(self)(self.name, file.parent.name)

    def weights(self) -> list[Path]:
        """The file that holds them, or an index and its parts."""
        for name in WEIGHTS:
            if self.file(name):
                parts = self.settings(name)["weight_map"].values() if name.endswith(".json") else ()
                return [self.required(file) for file in (name, *sorted(set(parts)))]
        raise FileNotFoundError(f"{self.name} has no weights: none of {', '.join(WEIGHTS[:4])}")

    def code(self) -> list[Path]:
        """Its Python files."""
        if not self.is_folder:
            from huggingface_hub import snapshot_download

            snapshot_download(self.name, revision=self.revision, allow_patterns="*.py")
        return sorted(self.required(CONFIG).parent.rglob("*.py"))

    def required(self, name: str) -> Path:
        if (path := self.file(name)) is None:
            raise FileNotFoundError(f"the model {self.name} has no {name}")
        return path


def files_digest(paths: list[Path]) -> str:
    """Of the files' names and of all their bytes."""
    parts = []
    for path in paths:
        with path.open("rb") as file:
            parts.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
    return digest(*parts)
