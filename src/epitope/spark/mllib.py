"""Four parts of a design as MLlib fits them, converted to our own models so that applying them needs no Spark."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from epitope.models.base import Learner, Model, Run, two_classes
from epitope.models.data import LARGEST, Array, Data
from epitope.models.dense import Logistic, Network, Svm, last_layer, scaled_rows
from epitope.models.forests import DecisionTree, RandomForest
from epitope.models.trees import Tree, Trees
from epitope.spark.cluster import Cluster, fresh_folder

col = pl.col
DEEPEST, BINS = 30, 128  # MLlib's limit on depth; and the quantiles at which it may cut a column
ROWS_PER_TASK = 50_000


@contextmanager
def _table(cluster: Cluster, inputs: Array, labels: Array) -> Iterator[tuple[Any, Path]]:
    """Rows for MLlib, and a folder that lasts as long."""
    from pyspark.ml.functions import array_to_vector

    folder = fresh_folder(cluster.scratch)
    rows = pl.DataFrame({"inputs": inputs, "label": labels}).with_columns(col("inputs").arr.to_list())
    rows.write_parquet(folder / "rows.parquet", compression="snappy")
    table = cluster.session.read.schema("inputs array<float>, label int").parquet(f"file://{folder}/rows.parquet")
    table = table.select(array_to_vector("inputs").alias("features"), "label")
    table = (table.repartition(len(rows) // ROWS_PER_TASK + 1) if len(rows) > ROWS_PER_TASK else table).cache()
    try:
        yield table, folder
    finally:
        table.unpersist()
        shutil.rmtree(folder, ignore_errors=True)


def _tree(nodes: pl.DataFrame, classes: int) -> Tree:
    """MLlib numbers a parent before its children, and gives a leaf no split."""
    nodes = nodes.sort("id").unnest("split")
    shares = np.array(nodes["impurityStats"].to_list())
    counts = np.pad(shares, ((0, 0), (0, classes - shares.shape[1]))) + 0.01  # a large pure leaf outranks a small one
    cut = nodes["leftCategoriesOrThreshold"].list.first().fill_null(0).to_numpy()
    sides, missing_left = nodes.select("leftChild", "rightChild").to_numpy(), np.ones(len(nodes), bool)
    return Tree.of_cuts(nodes["featureIndex"].to_numpy(), cut, sides, missing_left, counts / counts.sum(1)[:, None])


def fit_trees(cluster: Cluster, estimator: Any, data: Data) -> tuple[Trees, Any]:
    """Ours, and MLlib's own. MLlib takes no missing value, so one counts as the lowest."""
    rows = two_classes(data)
    with _table(cluster, np.nan_to_num(rows.values, nan=-LARGEST), rows.labels) as (table, folder):
        fitted = estimator.fit(table)
        fitted.save(f"file://{folder}/model")  # the one public way to the nodes
        nodes = pl.read_parquet(folder / "model/data/*.parquet")
    trees = nodes.sort("treeID").unnest("nodeData").partition_by("treeID") if "treeID" in nodes.columns else [nodes]
    return Trees.of([_tree(each, data.classes) for each in trees]), fitted


def fit_linear(cluster: Cluster, estimator: Any, cost: float, data: Data) -> tuple[Network, Any]:
    rows = two_classes(data)
    scaling, inputs = scaled_rows(rows)
    with _table(cluster, inputs, rows.labels) as (table, _):
        # MLlib averages the loss that scikit-learn sums.
        fitted = estimator.setRegParam(1 / (cost * len(rows))).setStandardization(False).setTol(1e-4).fit(table)
    weights, bias = fitted.coefficients.toArray()[:, None], np.array([fitted.intercept])
    return Network(scaling, [last_layer(weights, bias, np.arange(2), 2)]), fitted


def fit_in_mllib(cluster: Cluster, learner: Learner, data: Data, run: Run) -> tuple[Model, Any] | None:
    """None for a part that MLlib lacks. It must tell two classes apart."""
    from pyspark.ml import classification as mllib

    if isinstance(learner, Logistic):
        return fit_linear(cluster, mllib.LogisticRegression(), learner.cost, data)
    if isinstance(learner, Svm) and learner.kernel == "linear":
        return fit_linear(cluster, mllib.LinearSVC(), learner.cost, data)
    if isinstance(learner, DecisionTree | RandomForest):
        shape = {"maxDepth": min(learner.depth, DEEPEST), "minInstancesPerNode": learner.least_rows}
        shape |= {"maxBins": BINS, "seed": run.seed}
        if isinstance(learner, DecisionTree):
            return fit_trees(cluster, mllib.DecisionTreeClassifier(**shape), data)
        return fit_trees(cluster, mllib.RandomForestClassifier(numTrees=learner.trees, **shape), data)
    return None
