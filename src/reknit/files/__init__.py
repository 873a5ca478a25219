"""Read tables as people save them, and give them back with only the changed cells changed."""

from reknit.files.formats import read, write
from reknit.files.schemas import read_schema

__all__ = ["read", "read_schema", "write"]
