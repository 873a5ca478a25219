"""Read tables as people save them, and give them back with only the changed cells changed."""

from reknit.files.changes import value_labels
from reknit.files.formats import check_writable, read, write
from reknit.files.schemas import read_schema

__all__ = ["check_writable", "read", "read_schema", "value_labels", "write"]
