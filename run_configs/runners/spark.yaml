# Apache Spark:  malmoi run data.yaml run_configs/runners/spark.yaml
# Beam downloads and starts its Spark job server, which needs Java.
runner:
  runner: SparkRunner
  spark_master_url: spark://127.0.0.1:7077
  environment_type: EXTERNAL            # beside each executor, the Dockerfile's image runs with --worker_pool
  environment_config: localhost:50000
