# Apache Flink:  malmoi run data.yaml run_configs/runners/flink.yaml
# Beam downloads and starts its Flink job server, which needs Java.
runner:
  runner: FlinkRunner
  flink_master: 127.0.0.1:8081
  parallelism: 8
  environment_type: EXTERNAL            # beside each task manager, the Dockerfile's image runs with --worker_pool
  environment_config: localhost:50000
