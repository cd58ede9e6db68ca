"""The stored artifacts of one run that the templates render."""

from dataclasses import dataclass

from statevar.storage.artifacts import (
    AnalysisArtifact,
    DimensionArtifact,
    InnerArtifact,
    OuterArtifact,
)
from statevar.storage.dataset import DatasetArtifact


@dataclass(frozen=True, kw_only=True)
class ReportContext:
    """The up-to-date artifacts of one run directory."""

    dataset: DatasetArtifact
    outer: OuterArtifact
    dimension: DimensionArtifact | None
    analyses: dict[str, AnalysisArtifact]  # by model name, in the paper's order
    analysis: AnalysisArtifact  # the primary analysis, which gives the headline
    inner: InnerArtifact  # the model of `analysis`
    stale_models: list[str]  # excluded from `analyses`
    paper_values: tuple[int, float] | None  # Table 3's true and estimated dimension, if simulated

    @property
    def title(self) -> str:
        """The simulated system's name, or the first source name and the number of others."""
        if self.dataset.truth:
            return f"{self.dataset.truth.system} (simulated)"
        first, *others = self.dataset.source_names
        return f"{first} and {len(others)} more" if others else first
