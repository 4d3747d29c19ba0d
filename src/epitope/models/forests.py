"""Trees that libraries grow: CART and random forests by scikit-learn, gradient boosting by LightGBM."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from epitope.models.base import Learner, Run, two_classes
from epitope.models.data import Array, Data
from epitope.models.trees import Tree, Trees


def from_scikit(fitted: Any, classes: int) -> Trees:
    def converted(tree: Any) -> Tree:
        counts = np.zeros((tree.node_count, classes))
        counts[:, fitted.classes_.astype(int)] = tree.value[:, 0] * tree.weighted_n_node_samples[:, None]
        counts += 0.01  # so that a large pure leaf outranks a small one
        sides = np.stack([tree.children_left, tree.children_right], 1)
        return Tree.of_cuts(
            tree.feature, tree.threshold, sides, tree.missing_go_to_left, counts / counts.sum(1)[:, None]
        )

    return Trees.of([converted(each.tree_) for each in getattr(fitted, "estimators_", [fitted])])


def from_lightgbm(booster: Any) -> Trees:
    def converted(root: dict[str, Any], output: Array) -> Tree:
        nodes, rows = [root], []
        for node in nodes:
            if "leaf_value" in node:
                rows.append((-1, 0, 0, 0, False, node["leaf_value"]))
                continue
            cut = node["threshold"]
            missing_left = node["default_left"] if node["missing_type"] == "NaN" else cut >= 0
            rows.append((node["split_feature"], cut, len(nodes), len(nodes) + 1, missing_left, node["internal_value"]))
            nodes += [node["left_child"], node["right_child"]]
        column, cut, left, right, missing_left, value = map(np.array, zip(*rows, strict=True))
        return Tree.of_cuts(
            column, cut.astype(float), np.stack([left, right], 1), missing_left, np.outer(value, output)
        )

    dump = booster.dump_model()
    outputs = np.eye(dump["num_tree_per_iteration"])
    trees = [converted(each["tree_structure"], outputs[at % len(outputs)]) for at, each in enumerate(dump["tree_info"])]
    return Trees.of(trees, additive=True)


@dataclass(frozen=True)
class DecisionTree(Learner, part="tree"):
    """CART (Breiman et al., 1984). Quick and readable, but its scores are coarse."""

    depth: int = 20
    least_rows: int = 2

    def _fit(self, data: Data, run: Run) -> Trees:
        from sklearn.tree import DecisionTreeClassifier

        rows = two_classes(data)
        tree = DecisionTreeClassifier(max_depth=self.depth, min_samples_leaf=self.least_rows, random_state=run.seed)
        return from_scikit(tree.fit(rows.values, rows.labels), data.classes)


@dataclass(frozen=True)
class RandomForest(Learner, part="forest"):
    """Breiman, 2001. It needs no tuning, and knows nothing beyond the range of its rows."""

    trees: int = 60
    depth: int = 24
    least_rows: int = 1

    def grown(self, rows: Data, seed: int) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        settings = {"max_depth": self.depth, "min_samples_leaf": self.least_rows, "random_state": seed, "n_jobs": -1}
        return RandomForestClassifier(self.trees, **settings).fit(rows.values, rows.labels)

    def _fit(self, data: Data, run: Run) -> Trees:
        return from_scikit(self.grown(two_classes(data), run.seed), data.classes)


@dataclass(frozen=True)
class Boosting(Learner, part="boosting"):
    """Gradient-boosted trees (Ke et al., 2017): the best here on attacks like those that it was shown."""

    rounds: int = 200
    leaves: int = 63
    rate: float = 0.08
    least_rows: int = 20
    column_share: float = 0.5
    bins: int = 255

    def grown(self, rows: Data, seed: int) -> Any:
        import lightgbm

        task = {"objective": "multiclass", "num_class": rows.classes} if rows.classes > 2 else {"objective": "binary"}
        settings = {
            "num_leaves": self.leaves + (self.leaves == 1),
            "learning_rate": self.rate,
            "min_data_in_leaf": max(min(self.least_rows, len(rows) // 20), 1),
            "feature_fraction": min(self.column_share, 1),
            "max_bin": self.bins + (self.bins == 1),
            "lambda_l2": 1,
            "max_delta_step": 10,
            # One thread: OpenMP's spin, and crawl when anything else runs.
            **{"seed": seed, "deterministic": True, "force_col_wise": True, "verbose": -1, "num_threads": 1},
        }
        return lightgbm.train(task | settings, lightgbm.Dataset(rows.values, rows.labels), self.rounds)

    def _fit(self, data: Data, run: Run) -> Trees:
        return from_lightgbm(self.grown(two_classes(data), run.seed))
