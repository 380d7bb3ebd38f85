# Any Beam job server:  malmoi run run_configs/word.yaml run_configs/runners/portable.yaml
# To try it:            python -m apache_beam.runners.portability.local_job_service_main --port 8099
runner:
  runner: PortableRunner
  job_endpoint: 127.0.0.1:8099
  environment_type: LOOPBACK            # the driver does the work; on a cluster, see flink.yaml
