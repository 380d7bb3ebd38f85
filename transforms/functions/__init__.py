"""Users' own functions: taking their code along, and calling them."""

from .function import CODE_FOLDER, Function, functions_of, with_functions

__all__ = ["CODE_FOLDER", "Function", "functions_of", "with_functions"]
