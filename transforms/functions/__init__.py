"""Users' own functions: taking their code along, and calling them."""

from .function import CODE_FOLDER, Function, files_read, functions_of, with_functions
from .read_files import are_unchanged, hash_path

__all__ = ["CODE_FOLDER", "Function", "are_unchanged", "files_read", "functions_of", "hash_path", "with_functions"]
