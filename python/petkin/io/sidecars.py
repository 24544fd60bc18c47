"""Finds and merges the JSON files that describe a data file."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from petkin.errors import InputError
from petkin.io.faults import decoding, naming
from petkin.io.names import entities, sidecar_path, suffix
from petkin.io.text import read_text

_DESCRIPTION = "dataset_description.json"


def read_json(path: Path) -> dict[str, Any]:
    """The fields of one JSON file, less those that are null or ``n/a``."""
    with naming(path), decoding("this is not valid JSON"):
        fields = json.loads(read_text(path))
        if not isinstance(fields, dict):
            raise InputError("the JSON is not an object of named fields")
    return {name: value for name, value in fields.items() if value not in (None, "n/a")}


def read_sidecar(path: str | PathLike[str]) -> dict[str, Any]:
    """The fields that apply to a file by BIDS inheritance: the nearest JSON wins for each."""
    file = Path(path).absolute()
    beside = sidecar_path(file)
    own = read_json(beside) if beside.is_file() else {}
    # What petkin writes is complete, and has had the raw data's corrections applied.
    return own if _by_petkin(own) else _inherited(file, suffix(file)) | own


def read_pet_sidecar(path: str | PathLike[str]) -> dict[str, Any]:
    """As `read_sidecar`, and what that lacks from the PET image that the file belongs to.

    Derivatives often drop the isotope, injection and decay fields, so the raw data set is read too.
    """
    file = Path(path).absolute()
    fields = read_sidecar(file)
    if _by_petkin(fields):
        return fields
    fields = _inherited(file, "pet") | fields
    raw = _raw_twin(file)
    return fields if raw is None else _inherited(raw, "pet") | fields


def _by_petkin(fields: dict[str, Any]) -> bool:
    return fields.get("SoftwareName") == "petkin"


def _inherited(file: Path, kind: str) -> dict[str, Any]:
    named = entities(file).items()
    fields: dict[str, Any] = {}
    for folder in reversed(_folders_to_root(file)):
        applicable = [
            candidate
            for candidate in sorted(folder.glob("*.json"))
            if suffix(candidate) == kind
            and entities(candidate).items() <= named
            and candidate.stem.count("_") == len(entities(candidate))
        ]
        for candidate in sorted(applicable, key=lambda each: len(entities(each))):
            fields |= read_json(candidate)
    return fields


def _folders_to_root(file: Path) -> list[Path]:
    """From the file's folder up to the data set's, which holds the subject's folder."""
    if "sub" not in entities(file):
        return []
    folders = list(file.parents)
    for depth, folder in enumerate(folders[:3]):
        if folder.name == f"sub-{entities(file)['sub']}":
            return folders[: depth + 2]
    return folders[:1]


def _raw_twin(file: Path) -> Path | None:
    """Where a derivative would lie if it were in the raw data set."""
    folders = _folders_to_root(file)
    if not folders:
        return None
    root = folders[-1]
    links = read_json(root / _DESCRIPTION).get("DatasetLinks") if _is_root(root) else None
    linked = links.get("raw") if isinstance(links, dict) else None
    candidates = [root / linked.removeprefix("file://")] if isinstance(linked, str) else []
    for folder in file.parents:
        if folder.name == "derivatives":
            candidates += [folder.parent, folder.parent / "rawdata"]
    named = entities(file)
    levels = [f"{key}-{named[key]}" for key in ("sub", "ses") if key in named]
    raw = next((each for each in candidates if (each / levels[0]).is_dir()), None)
    return None if raw is None else raw.joinpath(*levels, "pet", file.name)


def _is_root(folder: Path) -> bool:
    return (folder / _DESCRIPTION).is_file()
