# A prompt with a better and a worse answer, for TRL's RewardTrainer and DPOTrainer.
name: preference
input:
  paths: sample/preferences.jsonl
  prompt: prompt            # leave it out if chosen and rejected are whole conversations
  chosen: chosen
  rejected: rejected
tokenizer:
  kind: pretrained
  source: HuggingFaceTB/SmolLM2-135M-Instruct
output:
  path: ../datasets
