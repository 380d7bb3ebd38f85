"""Users' own functions: taking their code along, and calling them."""

from .function import CODE_FOLDER, Function, files_read, functions_of, with_functions, working_folders
from .read_files import are_unchanged, hash_path, names_and_hashes

__all__ = [
    "CODE_FOLDER",
    "Function",
    "are_unchanged",
    "files_read",
    "functions_of",
    "hash_path",
    "names_and_hashes",
    "with_functions",
    "working_folders",
]
