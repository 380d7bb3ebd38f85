"""Users' own functions: taking their code along, and calling them."""
