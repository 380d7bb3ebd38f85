# Apache Spark 3 (Beam has no runner for Spark 4):  malmoi run data.yaml run_configs/runners/spark.yaml
# Beam downloads its job server, which needs Java, unless spark_job_server_jar names one.
runner:
  runner: SparkRunner
  spark_master_url: spark://127.0.0.1:7077
  sdk_worker_parallelism: 0             # as many Python processes as the cores allow; the default is one
  environment_type: EXTERNAL            # beside each executor, the Dockerfile's image runs with --worker_pool
  environment_config: localhost:50000
