"""A pretrained tokenizer in a bare `encode_batch` loop on tokenizers 1.0, which uses every core by itself."""

from tokenizers import Tokenizer, Truncation

from . import common

if __name__ == "__main__":
    arguments = common.arguments()
    tokenizer = Tokenizer.from_file(arguments.tokenizer)
    tokenizer.truncation = Truncation(max_length=common.LENGTH)
    compiled, is_bert = tokenizer.compile(), "xlm" not in arguments.tokenizer
    for index, block in enumerate(common.blocks(arguments.files)):
        rows = [encoding.ids for encoding in compiled.encode_batch(block)]
        columns = common.pad_rows(rows, token_types=is_bert)
        if not is_bert:
            columns["input_ids"] += 1 - columns["attention_mask"]  # XLM-R pads with 1
        common.write_shard(arguments.output, index, columns)
