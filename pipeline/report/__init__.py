"""report.html: one file that needs no network and no script, made from what the stages already counted."""
