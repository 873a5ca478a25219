"""Write files so that an interrupted run leaves none of them half made."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from reknit.errors import ReknitError


@contextmanager
def staged(*paths: str | os.PathLike[str]) -> Iterator[list[Path]]:
    """Yield a stand-in for each path, with the same file name. All move into place at the end."""
    targets = [Path(path) for path in paths]
    with ExitStack() as stack:
        drafts = []
        for target in targets:
            if not target.parent.is_dir():
                raise ReknitError(f"Cannot write {target}: its folder does not exist. Create it.")
            if target.is_dir():
                raise ReknitError(f"Cannot write {target}: it is a folder. Give a file name.")
            folder = tempfile.TemporaryDirectory(prefix=".reknit-", dir=target.parent)
            drafts.append(Path(stack.enter_context(folder)) / target.name)
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            draft.replace(target)
