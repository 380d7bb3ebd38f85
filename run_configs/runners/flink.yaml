# Apache Flink:  malmoi run data.yaml run_configs/runners/flink.yaml
# Beam downloads its job server, which needs Java, unless flink_job_server_jar names one.
# Set restart-strategy.type: fixed-delay on the cluster, or a job ends at its first failed task.
runner:
  runner: FlinkRunner
  flink_master: 127.0.0.1:8081
  flink_version: "1.20"                 # must be the cluster's
  parallelism: 8                        # at most the cluster's task slots
  sdk_worker_parallelism: 0             # as many Python processes as the cores allow; the default is one
  environment_type: EXTERNAL            # beside each task manager, the Dockerfile's image runs with --worker_pool
  environment_config: localhost:50000
