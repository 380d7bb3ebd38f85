# Prism, Beam's own portable runner, on this machine:  malmoi run run_configs/word.yaml run_configs/runners/prism.yaml
# Beam downloads it, unless prism_location names the program.
runner:
  runner: PrismRunner
  environment_type: LOOPBACK            # the driver does the work
