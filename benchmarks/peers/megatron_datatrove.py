"""Megatron's files with datatrove's tokenizer step, on every core. It needs an interpreter of its own."""

from collections.abc import Iterator
from typing import Any

from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.tokens import MegatronDocumentTokenizer

from . import common

if __name__ == "__main__":
    arguments = common.arguments()

    def read(_: Any, rank: int, world_size: int) -> Iterator[Document]:
        return (Document(line, "") for line in common.lines(arguments.files[rank::world_size]))

    end = common.end_token(arguments.tokenizer)
    step = MegatronDocumentTokenizer(str(arguments.output), tokenizer_name_or_path=arguments.tokenizer, eos_token=end)
    logs = str(arguments.output / "logs")
    LocalPipelineExecutor([read, step], common.CORES, common.CORES, logs, start_method="fork").run()
