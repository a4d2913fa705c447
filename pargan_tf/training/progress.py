"""How far a run has come."""

from dataclasses import dataclass

SCHEDULE_LEVEL_COUNT = 500
_EARLY_DECAY_FRACTION = 0.2  # Of the run up to an early stop.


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
        validation_step: The next step at which a call must end, because validation is due, or None.
        plateau_fraction: The `fraction` at which an early stop began, or None.
    """

    total_steps: int | None
    total_seconds: float | None
    step: int = 0
    seconds: float = 0.0
    signal_number: int = 0
    kid: float | None = None
    validation_step: int | None = None
    plateau_fraction: float | None = None

    @property
    def fraction(self) -> float:
        """Of the run's full length."""
        return self._compute_fraction(self.step, self.seconds)

    @property
    def end_fraction(self) -> float:
        """The `fraction` at which the run ends."""
        return min(self.plateau_fraction * (1 + _EARLY_DECAY_FRACTION), 1) if self.plateau_fraction else 1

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
        return self.fraction >= self.end_fraction

    def stop_early(self, step: int, seconds: float) -> None:
        """Shorten the run, so that it ends soon after the moment at which it had reached `step` and `seconds`."""
        self.plateau_fraction = self._compute_fraction(step, seconds)

    def _compute_fraction(self, step: int, seconds: float) -> float:
        return step / self.total_steps if self.total_steps else seconds / (self.total_seconds or 0)
