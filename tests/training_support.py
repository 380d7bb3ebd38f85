"""Measuring a model's loss: as a trainer computes it on its dataset, and on records one by one."""

from importlib.util import find_spec

from support import need


def need_trainers():
    need(find_spec("torch") and find_spec("trl"), "PyTorch and TRL are not installed")


def randomized(model):
    """The model with large weights and no dropout. A fresh one predicts nearly the same whatever it sees."""
    import torch

    torch.manual_seed(0)
    for weights in model.parameters():
        if weights.dim() > 1:
            torch.nn.init.normal_(weights, std=0.3)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
        elif isinstance(getattr(module, "dropout", None), float):
            module.dropout = 0.0
    return model


def trainer_loss(trainer):
    """The loss of one real training step on all the rows, which changes no weight."""
    trainer.args.per_device_train_batch_size = trainer._train_batch_size = len(trainer.train_dataset)
    trainer.args.max_steps, trainer.args.learning_rate, trainer.args.save_strategy = 1, 0.0, "no"
    trainer.optimizer = trainer.lr_scheduler = None
    return trainer.train().training_loss


def summed_loss(model, records, count=lambda record: sum(label >= 0 for label in record["labels"][1:])):
    """The mean loss over unpadded records, each weighed by the `count` of what it predicts."""
    import torch

    model.eval()
    with torch.no_grad():
        losses = [
            (model(**{name: torch.tensor([value]) for name, value in record.items()}).loss.item(), count(record))
            for record in records
            if count(record)
        ]
    return sum(loss * weight for loss, weight in losses) / sum(weight for _, weight in losses)
