"""A pretrained tokenizer with datasets and tokenizers 0.23."""

from tokenizers import Tokenizer

from . import common, with_datasets

if __name__ == "__main__":
    arguments = common.arguments()
    dataset = with_datasets.load(arguments.output, arguments.files)
    with_datasets.encode(arguments.output, dataset, Tokenizer.from_file(arguments.tokenizer), token_types=True)
