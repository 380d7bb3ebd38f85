"""What matching can find out about a record."""

from enum import IntFlag


class Verdict(IntFlag):
    DUPLICATE = 1
    """An earlier record of its split has the same texts."""
    NEAR_DUPLICATE = 2
    """An earlier record of its split is much like it."""
    CONTAMINATED = 4
    """It is of train, and shares an n-gram with a record of another split."""
    LEAK = 8
    """It is of train, and another split has it, or a near copy of it."""
    IN_TRAIN = 16
    """It is not of train, and train has it too."""
    NEAR_TRAIN = 32
    """It is not of train, and train has a near copy of it."""
