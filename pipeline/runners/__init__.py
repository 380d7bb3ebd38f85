"""Running a pipeline on one of Beam's runners."""
