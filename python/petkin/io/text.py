"""Text files, up to a size that no real table or sidecar reaches."""

from pathlib import Path

from petkin.errors import InputError

MAX_TEXT_BYTES = 256 << 20


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"petkin reads text files of up to {MAX_TEXT_BYTES >> 20} MB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not UTF-8 text; from a spreadsheet, save the file as 'CSV UTF-8'"
        ) from error
