# Plain text to word ids, with no download:  malmoi run run_configs/quickstart.yaml
# For your own text, add:                    --set input.paths='corpus/*.txt'
name: quickstart
input:
  paths: sample/*.txt       # one record a line; paths are relative to this file
clean:
  lowercase: true
  strip_punctuation: true
tokenizer:
  kind: word
vocabulary:
  max_size: 50000           # [PAD]=0, [UNK]=1, then the words, commonest first
sequence:
  max_length: 16
output:
  path: ../datasets
  formats: [parquet, tfrecord]
