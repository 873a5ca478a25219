"""What a patient keeps of their arm's effect after dropout (Carpenter, Roger and Kenward 2013)."""

from reknit.errors import ReknitError, nearest

MAR = "mar"
JUMP, COPY, INCREMENTS = "jump-to-reference", "copy-reference", "copy-increments"
# Each one's name in a paper, and what it says of a patient who drops out.
WORDS = {
    JUMP: ("jump to reference", "lost their arm's effect at once"),
    COPY: ("copy reference", "went on like a patient of the reference arm with the same history"),
    INCREMENTS: (
        "copy increments in reference",
        "kept their arm's effect up to then, and changed like the reference arm afterwards",
    ),
}


def check_name(assumption: str) -> None:
    if assumption not in (MAR, *WORDS):
        raise ReknitError(
            f"There is no assumption {assumption!r}. {nearest(assumption, [MAR, *WORDS])}"
        )
