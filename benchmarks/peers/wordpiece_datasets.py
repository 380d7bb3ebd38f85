"""`BertWordPieceTokenizer.train`, cased, with accents and the full alphabet; then datasets."""

import sys

from tokenizers import BertWordPieceTokenizer, Tokenizer, processors

from . import common, with_datasets

if __name__ == "__main__":
    arguments = common.arguments()
    trained = BertWordPieceTokenizer(lowercase=False, strip_accents=False)
    trained.train(
        arguments.files,
        vocab_size=common.VOCABULARY_SIZE,
        min_frequency=1,
        limit_alphabet=sys.maxunicode,
        show_progress=False,
    )
    tokenizer = Tokenizer.from_str(trained.to_str())
    sep, cls = ((token, tokenizer.token_to_id(token)) for token in ("[SEP]", "[CLS]"))
    tokenizer.post_processor = processors.BertProcessing(sep, cls)
    tokenizer.save(str(arguments.output / "tokenizer.json"))
    dataset = with_datasets.load(arguments.output, arguments.files)
    with_datasets.encode(arguments.output, dataset, tokenizer, token_types=True)
