"""How well classes are predicted and ranked. Tallies merge, so that files can stream."""

from dataclasses import dataclass

import numpy as np

from ridgekit.linalg.backend import Floats, Indices
from ridgekit.losses.classification import log_probabilities
from ridgekit.model.logits import Calibration

LEAST_PROBABILITY = 1e-15
MOST_CLASSES_RANKED = 200
# A merged ranking with more distinct scores is rounded, which keeps it small however many rows stream past.
MOST_SCORES, DECIMALS = 200_000, 3


@dataclass(frozen=True)
class Ranking:
    """The weight of one class, and that of the others, at each distinct score, from the highest down."""

    scores: Floats
    own: Floats
    others: Floats

    @classmethod
    def of(cls, scores: Floats, own: Floats, others: Floats) -> "Ranking":
        lowered, places = np.unique(-scores, return_inverse=True)
        return cls(-lowered, *(np.asarray(np.bincount(places, one), np.float64) for one in (own, others)))

    @classmethod
    def of_two(cls, logits: Floats, actual: Indices, weight: Floats, positive: int) -> "Ranking":
        """By the logit of the `positive` one of two classes."""
        scores = logits[:, 0] if positive else -logits[:, 0]
        return cls.of(scores, weight * (actual == positive), weight * (actual != positive))

    def merge(self, other: "Ranking") -> "Ranking":
        scores = np.append(self.scores, other.scores)
        scores = scores.round(DECIMALS) if len(scores) > MOST_SCORES else scores
        return Ranking.of(scores, np.append(self.own, other.own), np.append(self.others, other.others))

    def above(self, scores: Floats) -> tuple[Floats, Floats]:
        """The weights of the class and of the others that lie above each of `scores`."""
        counts = np.searchsorted(-self.scores, -scores)
        return np.append(0, self.own.cumsum())[counts], np.append(0, self.others.cumsum())[counts]

    @property
    def auc(self) -> float:
        """The chance that a row of the class outranks another row. A tie counts half."""
        pairs = self.own.sum() * self.others.sum()
        return float(self.others @ (self.own.cumsum() - self.own / 2) / pairs) if pairs else np.nan

    @property
    def average_precision(self) -> float:
        found = self.own.cumsum()
        return float(self.own @ (found / (found + self.others.cumsum())) / found[-1]) if found[-1] else np.nan


@dataclass(frozen=True)
class ClassTally:
    """With two classes, precision, recall and the ranking are the positive one's. With more, means."""

    weight: float
    hits: float
    loss: float
    counts: Floats  # (3, classes judged): the weights predicted rightly, predicted, and actual
    rankings: tuple[Ranking, ...]

    @classmethod
    def of(
        cls, calibration: Calibration, logits: Floats, actual: Indices, weight: Floats, ranked: bool = True
    ) -> "ClassTally":
        """A class that the model has never seen, numbered −1, is always missed."""
        logs, predicted = log_probabilities(logits), calibration.decided(logits)
        size, hits, known = logs.shape[1], weight * (predicted == actual), actual >= 0
        own_logs = np.where(known, logs[np.arange(len(actual)), actual], -np.inf)
        sums = [(predicted, hits), (predicted, weight), (actual.clip(0), weight * known)]
        counts = np.array([np.bincount(classes, weights, size) for classes, weights in sums], np.float64)
        if not ranked or size > MOST_CLASSES_RANKED:
            rankings = []
        elif size == 2:
            rankings = [Ranking.of_two(logits, actual, weight, calibration.positive)]
        else:
            rankings = [
                Ranking.of(logs[:, k], weight * (actual == k), weight * (actual != k)) for k in range(size)
            ]
        loss = -float(weight @ np.maximum(own_logs, np.log(LEAST_PROBABILITY)))
        judged = counts[:, [calibration.positive]] if size == 2 else counts
        return cls(weight.sum(), hits.sum(), loss, judged, tuple(rankings))

    def merge(self, other: "ClassTally") -> "ClassTally":
        return ClassTally(
            self.weight + other.weight,
            self.hits + other.hits,
            self.loss + other.loss,
            self.counts + other.counts,
            tuple(map(Ranking.merge, self.rankings, other.rankings)),
        )

    def measures(self) -> dict[str, float]:
        """NaN for one that these rows cannot give. A class that is never predicted has precision 0."""
        hits, predicted, actual = self.counts[:, self.counts[2] > 0]
        rankings = [ranking for ranking in self.rankings if ranking.own.any()]
        return {
            "accuracy": float(self.hits / self.weight),
            "log_loss": float(self.loss / self.weight),
            "auc": _mean([ranking.auc for ranking in rankings]),
            "average_precision": _mean([ranking.average_precision for ranking in rankings]),
            "precision": _mean(hits / np.where(predicted > 0, predicted, 1)),
            "recall": _mean(hits / actual),
            "f1": _mean(2 * hits / (predicted + actual)),
        }


def _mean(values: Floats | list[float]) -> float:
    return float(np.mean(values)) if len(values) else np.nan
