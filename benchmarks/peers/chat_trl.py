"""Conversations as TRL's `SFTTrainer` prepares them, with the assistant's mask, on every core. It trains nothing."""

from pathlib import Path

import transformers
import trl
from datasets import Dataset

from . import common

if __name__ == "__main__":
    arguments = common.arguments()
    tokenizer = transformers.AutoTokenizer.from_pretrained(Path(arguments.tokenizer).parent)
    records = Dataset.from_json(arguments.files, cache_dir=str(arguments.output / "cache"))
    size = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **size))
    options = {"max_length": 4 * common.LENGTH, "dataset_num_proc": common.CORES, "use_cpu": True, "bf16": False}
    config = trl.SFTConfig(str(arguments.output), assistant_only_loss=True, report_to=[], **options)
    trl.SFTTrainer(model, config, train_dataset=records, processing_class=tokenizer)
