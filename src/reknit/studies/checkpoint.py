"""Finished steps of a long study, kept so that a rerun goes on where it stopped."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reknit.atomic import staged


class Checkpoint:
    """Steps saved under another `fingerprint`, that is for other data or options, are not used."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.path = folder / f"progress-{fingerprint}.json"
        self.steps: dict[str, Any] = {}
        if self.path.exists():
            self.steps = json.loads(self.path.read_bytes())

    def step(self, name: str, work: Callable[[], Any]) -> Any:
        """The saved result of this step, or else that of `work`, which must suit JSON."""
        if name not in self.steps:
            self.steps[name] = work()
            with staged(self.path) as (draft,):
                draft.write_text(json.dumps(self.steps))
        return self.steps[name]
