"""Check where the figure will go, and write it there without risk to what is there now."""

import os
import tempfile
from pathlib import Path

from . import UserError

_FORMATS = ("png", "jpg", "jpeg", "pdf", "svg")


def check_output(path: str, image_path: str) -> str:
    """Refuse a path that the figure cannot or must not take, and return the figure's format."""
    if os.path.exists(path):
        if os.path.exists(image_path) and os.path.samefile(path, image_path):
            raise UserError(f"the figure would overwrite the image {path!r}; pass another --output")
        if not os.path.isfile(path):
            raise UserError(f"cannot write {path!r}: --output must name a file")
        if not os.access(path, os.W_OK):
            raise UserError(f"cannot write {path!r}: the file is read-only")
    file_format = os.path.splitext(path)[1][1:].lower()
    if file_format not in _FORMATS:
        raise UserError(f"cannot write {path!r}: --output must end in .{', .'.join(_FORMATS)}")
    _stage(path, b"", keep=False)
    return file_format


def write_output(path: str, content: bytes) -> None:
    _stage(path, content, keep=True)


def _stage(path: str, content: bytes, keep: bool) -> None:
    # Writing beside the target and renaming means that a full disk cannot ruin an earlier figure.
    target = Path(os.path.realpath(path))
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".pooling-") as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(content)
            if keep:
                draft.replace(target)
    except OSError as error:
        raise UserError(f"cannot write {path!r}: {error.strerror}") from error
