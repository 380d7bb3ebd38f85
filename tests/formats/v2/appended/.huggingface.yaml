configs:
- config_name: default
  data_files:
  - split: train
    path:
    - shared/parquet/train-000000-754047e750838f63-00000-of-00001.parquet
    - shared/parquet/train-000001-9cc7a93555b342b4-00000-of-00001.parquet
pretty_name: appended
tags:
- malmoi
