"""Read tables as people save them, and give them back with only the changed cells changed."""

from reknit.files.formats import check_writable, read, write
from reknit.files.schemas import read_schema
from reknit.files.spss_stata_sas import value_labels

__all__ = ["check_writable", "read", "read_schema", "value_labels", "write"]
