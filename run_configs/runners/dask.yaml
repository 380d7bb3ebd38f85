# A Dask cluster:  malmoi run run_configs/word.yaml run_configs/runners/dask.yaml
# The scheduler and the workers need malmoi installed, and the workers must reach the input and output.path.
runner:
  runner: DaskRunner
  dask_client_address: tcp://127.0.0.1:8786
