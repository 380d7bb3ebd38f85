# Google Cloud Dataflow:  malmoi run data.yaml run_configs/runners/dataflow.yaml
# The input and output.path must be gs:// URLs. Add --dry-run to build the graphs with no connection.
runner:
  runner: DataflowRunner
  project: my-project
  region: asia-northeast3
  temp_location: gs://my-bucket/temp
  staging_location: gs://my-bucket/staging
  machine_type: n2-standard-4
  max_num_workers: 20
  number_of_worker_harness_threads: 2   # a thread holds a whole chunk or shard
  setup_file: ../../setup.py            # or sdk_container_image, built from the Dockerfile
