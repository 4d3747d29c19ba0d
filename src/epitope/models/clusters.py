"""Known classes as hierarchical clusters, so that a row which belongs to none can be told."""

from dataclasses import dataclass

import numpy as np

from epitope.models.base import Classifier, Learner, Run, in_blocks
from epitope.models.data import Array, Data
from epitope.models.neighbours import squared_distances
from epitope.models.scaling import Scaling

MOST_ROWS = 1000  # of each class
LEAST_RADIUS = 1.0


@dataclass(frozen=True)
class Clusters(Classifier):
    scaling: Scaling
    centres: Array
    radii: Array
    labels: Array
    classes: int

    def chances(self, data: Data) -> Array:
        """A row outside its nearest cluster is of class 0."""

        def choose(values: Array) -> Array:
            distances = np.sqrt(squared_distances(self.scaling.apply(values), self.centres))
            near, rows = distances.argmin(1), np.arange(len(values))
            chances = np.zeros((len(values), self.classes))
            chances[rows, self.labels[near]] = inside = 1 / (1 + (distances[rows, near] / self.radii[near]) ** 2)
            chances[:, 0] += 1 - inside
            return chances

        return in_blocks(choose, data.values)


@dataclass(frozen=True)
class Hierarchy(Learner, part="clusters"):
    """Ward's linkage within each class. A cluster reaches `margin` times as far as its furthest row."""

    clusters: int = 32
    margin: float = 1.5

    def _fit(self, data: Data, run: Run) -> Clusters:
        from scipy.cluster.hierarchy import fcluster, ward

        rows = data.training()
        scaling, found = Scaling.of(rows), []
        for label in np.unique(rows.labels):
            points = scaling.apply(rows.rows(rows.labels == label).sample(MOST_ROWS, run.seed).values)
            count = min(self.clusters, len(points) // 8)
            groups = fcluster(ward(points), count, "maxclust") if count > 1 else np.zeros(len(points))
            for members in (points[groups == group] for group in np.unique(groups)):
                furthest = np.linalg.norm(members - members.mean(0), axis=1).max()
                found.append((members.mean(0), max(self.margin * furthest, LEAST_RADIUS), label))
        centres, radii, labels = map(np.array, zip(*found, strict=True))
        return Clusters(scaling, centres, radii, labels, data.classes)
