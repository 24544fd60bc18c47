"""The parts of a file's name."""

import os
import re
from os import PathLike
from pathlib import Path

_EXTENSION = re.compile(r"(\.[a-z][a-z0-9]{0,3})?(\.gz)?$", re.IGNORECASE)


def base_name(path: str | PathLike[str]) -> str:
    """The name without its extension, of which ``.nii.gz`` is one."""
    return _EXTENSION.sub("", Path(os.path.normpath(Path(path).absolute())).name, count=1)


def stem(path: str | PathLike[str]) -> str:
    """What the names of an input's outputs start with: its name less ``_pet`` or ``_tacs``."""
    return re.sub(r"_(pet|tacs)$", "", base_name(path), flags=re.IGNORECASE)


def suffix(path: str | PathLike[str]) -> str:
    """The last word of a BIDS name, such as ``pet``."""
    return base_name(path).rpartition("_")[2]


def entities(path: str | PathLike[str]) -> dict[str, str]:
    """The key-value pairs of a BIDS name, such as ``{"sub": "01", "ses": "test"}``."""
    return dict(part.split("-", 1) for part in base_name(path).split("_") if "-" in part)


def sidecar_path(path: Path) -> Path:
    """Where the JSON beside a file is."""
    return path.parent / f"{base_name(path)}.json"
