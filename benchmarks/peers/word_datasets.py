"""Words with datasets and a WordLevel tokenizer, whose trainer breaks ties by spelling."""

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from . import common, with_datasets

if __name__ == "__main__":
    arguments = common.arguments()
    tokenizer = Tokenizer(models.WordLevel(unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    trainer = trainers.WordLevelTrainer(
        vocab_size=common.VOCABULARY_SIZE, special_tokens=common.RESERVED, show_progress=False
    )
    tokenizer.train(arguments.files, trainer)
    tokenizer.save(str(arguments.output / "tokenizer.json"))
    dataset = with_datasets.load(arguments.output, arguments.files)
    with_datasets.encode(arguments.output, dataset, tokenizer, token_types=False)
