# Conversations in the model's own template, with loss on the assistant's turns, packed whole.
name: chat
input:
  paths: sample/conversations.jsonl
  messages: messages
tokenizer:
  kind: pretrained
  source: HuggingFaceTB/SmolLM2-135M-Instruct
sequence:
  max_length: 256
  overflow: pack
output:
  path: ../datasets
