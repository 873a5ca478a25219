"""Write files so that an interrupted run leaves none of them half made."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from reknit.errors import ReknitError


def check_target(target: Path) -> None:
    """Refuse a file that cannot be written."""
    try:
        if not target.parent.is_dir():
            raise ReknitError(f"Cannot write {target}: its folder does not exist. Create it.")
        if target.is_file():
            target.open("r+b").close()
        with tempfile.TemporaryDirectory(prefix=".reknit-", dir=target.parent) as folder:
            (Path(folder) / target.name).touch()
    except OSError as error:
        raise ReknitError(
            f"Cannot write {target}: {error.strerror}. Close it if it is open, or write elsewhere."
        ) from None


@contextmanager
def staged(*paths: str | os.PathLike[str]) -> Iterator[list[Path]]:
    """Yield a stand-in for each path, with the same file name. All move into place at the end.

    A file keeps the permissions of the one that it replaces. A new one takes those of the first.
    """
    targets = [Path(path) for path in paths]
    with ExitStack() as exits:
        drafts = []
        for target in targets:
            check_target(target)
            if target.is_dir():
                raise ReknitError(f"Cannot write {target}: it is a folder. Give a file name.")
            folder = tempfile.TemporaryDirectory(prefix=".reknit-", dir=target.parent)
            drafts.append(Path(exits.enter_context(folder)) / target.name)
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            if (old := next(filter(Path.is_file, (target, targets[0])), None)) and draft.is_file():
                shutil.copymode(old, draft)
                with suppress(OSError, AttributeError):  # only members may, and not on Windows
                    os.chown(draft, -1, old.stat().st_gid)
        for draft, target in zip(drafts, targets, strict=True):
            draft.replace(target)
