"""One module for each group of subcommands: arguments in, text out."""
