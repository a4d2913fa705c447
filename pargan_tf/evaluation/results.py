"""Tables of scores, as text and as JSON."""

from dataclasses import dataclass
from typing import Any

from rich.table import Table as TextTable

from pargan_tf.evaluation.distances import Score

_DECIMALS = {"fid": 1, "kid": 4, "lpips": 3, "structure": 3}
FLOOR = "real against real"


@dataclass(frozen=True)
class Table:
    """Generated sets down, real sets across."""

    protocol: str
    title: str
    rows: list[str]
    columns: list[str]
    scores: list[list[Score]]
    floor: list[Score | None]  # Other real images instead of the generated ones.
    generated_samples: int
    real_samples: list[int]
    floor_samples: list[int]

    @property
    def counts(self) -> str:
        def format_counts(samples: list[int]) -> str:
            return "/".join(map(str, samples if len(set(samples)) > 1 else samples[:1]))

        floor = f", {format_counts(self.floor_samples)} in the floor" if any(self.floor) else ""
        return f"{self.generated_samples} generated and {format_counts(self.real_samples)} real images a cell{floor}"


@dataclass(frozen=True)
class Evaluation:
    """One metric's tables for a model, at a short side of `size` pixels."""

    metric: str
    features: str
    resizing: str
    size: int
    tables: list[Table]

    @property
    def method(self) -> str:
        spread = {"fid": "", "kid": " ± is the standard error."}.get(self.metric, " ± is the standard deviation.")
        return f"Features: {self.features}. Images at {self.size} px; resizing for the metric: {self.resizing}.{spread}"

    def format_score(self, score: Score | None) -> str:
        if score is None:
            return "–"
        return " ± ".join(f"{number:.{_DECIMALS[self.metric]}f}" for number in score if number is not None)

    def build_text_table(self, table: Table) -> TextTable:
        text = TextTable("", *table.columns)
        for column in text.columns:
            column.justify, column.overflow = "right", "fold"
        for name, scores in zip(table.rows, table.scores, strict=True):
            text.add_row(name, *map(self.format_score, scores))
        text.add_section()
        text.add_row(FLOOR, *map(self.format_score, table.floor))
        return text

    def to_json(self) -> dict[str, Any]:
        tables = [
            {
                "protocol": table.protocol,
                "title": table.title,
                "rows": table.rows,
                "columns": table.columns,
                self.metric: [[score.value for score in row] for row in table.scores],
                "spread": [[score.spread for score in row] for row in table.scores] if self.metric != "fid" else None,
                "floor": [score and score.value for score in table.floor],
                "samples": {
                    "generated": table.generated_samples,
                    "real": table.real_samples,
                    "floor": table.floor_samples,
                },
            }
            for table in self.tables
        ]
        return {
            "metric": self.metric,
            "features": self.features,
            "resizing": self.resizing,
            "size": self.size,
            "tables": tables,
        }
