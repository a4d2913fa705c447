"""How far a run has come."""

from dataclasses import dataclass

SCHEDULE_LEVEL_COUNT = 500


@dataclass
class TrainingProgress:
    """The data order, the augmentation and the schedule all follow from it.

    Attributes:
        total_steps: The run's length, or None for a run that is bounded by time.
        total_seconds: That time, or None.
        step: The number of steps taken, including those before a resume.
        seconds: The time that they took.
        signal_number: The signal that is stopping the run, or 0.
        kid: The latest validation's mean KID, or None.
    """

    total_steps: int | None
    total_seconds: float | None
    step: int = 0
    seconds: float = 0.0
    signal_number: int = 0
    kid: float | None = None

    @property
    def fraction(self) -> float:
        return self.step / self.total_steps if self.total_steps else self.seconds / (self.total_seconds or 0)

    @property
    def schedule_stride(self) -> int:
        """The number of consecutive steps that share a learning rate, in a run with `total_steps`."""
        return max((self.total_steps or 0) // SCHEDULE_LEVEL_COUNT, 1)

    @property
    def schedule_fraction(self) -> float:
        """`fraction` at the first step of the current stride."""
        return (self.step - self.step % self.schedule_stride) / self.total_steps if self.total_steps else self.fraction

    @property
    def is_complete(self) -> bool:
        return self.fraction >= 1
