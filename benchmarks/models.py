"""Time the models against their references on one labelled table, in turn.

python benchmarks/models.py TRAIN TEST [--rscript PATH]    # an Rscript that has the C50 package
"""

import argparse
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import epitope
from epitope.designs.columns import Choice, learnable
from epitope.models.base import Run
from epitope.models.c50.learner import C50
from epitope.models.data import Columns
from epitope.models.dense import Elm, Mlp
from epitope.models.forests import Boosting, RandomForest, from_lightgbm, from_scikit
from epitope.sources.tables.rows import Reading, Rows

R_PROGRAM = """
library(C50); rows <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
train <- rows[rows$part == "train", -ncol(rows)]; test <- rows[rows$part == "test", -ncol(rows)]
for (trials in c(1, 10)) {
  seconds <- system.time(model <- C5.0(train[, -ncol(train)], train$truth, trials = trials))[["elapsed"]]
  cat(sprintf("R's C50, %d trials: %.2f s, accuracy %.2f%%\\n", trials, seconds,
    100 * mean(predict(model, test) == test$truth)))
}
"""


def best_time(work, rounds=3):
    times = []
    for _ in range(rounds):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--rscript")
    args = parser.parse_args()
    source = Rows(args.train)
    frames = [each.whole(Reading(labelled=True, with_context=True)) for each in (source, Rows(args.test))]
    columns = Columns.of(learnable(frames[0], source.layout, Choice(), []))
    train, test = (
        replace(columns.encode(each), labels=(each["_label"] != "normal").to_numpy().astype(np.int32))
        for each in frames
    )
    for name, learner in (("C5.0", C50()), ("C5.0, 10 trials", C50(trials=10)), ("C4.5", C50(mode="c4.5"))):
        seconds, model = best_time(lambda learner=learner: learner.fit(train, Run()), 2)
        print(f"{name}: {seconds:.2f} s, accuracy {((model.score(test) > 0) == test.labels).mean():.2%}")
    for learner in (Elm(), Mlp()):
        print(f"{learner.part} trains in {best_time(lambda learner=learner: learner.fit(train, Run()), 1)[0]:.1f} s")
    booster, forest = Boosting().grown(train, 0), RandomForest().grown(train, 0)
    for name, theirs, ours in (
        ("LightGBM", lambda: booster.predict(train.values, num_threads=0), from_lightgbm(booster)),
        ("scikit-learn's forest", lambda: forest.predict_proba(train.values), from_scikit(forest, 2)),
    ):
        their_time, our_time = best_time(theirs)[0], best_time(lambda ours=ours: ours.score(train))[0]
        print(f"{name} scores in {their_time:.2f} s, and we in {our_time:.2f} s: {their_time / our_time:.1f}x")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        seconds, hybrid = best_time(lambda: epitope.train(args.train, folder / "model"), 1)
        rate = len(train) / best_time(lambda: hybrid.judge(frames[0]))[0]
        print(f"hybrid trains in {seconds:.0f} s, and judges, names and explains {rate:,.0f} rows a second")
        pl.concat([frames[0].select(columns.names)] * 8).write_csv(folder / "many.csv")
        seconds, _ = best_time(
            lambda: epitope.score(folder / "many.csv", folder / "out.csv", model=folder / "model"), 1
        )
        print(f"From CSV to CSV: {8 * len(train) / seconds:,.0f} rows a second")
        hadm = epitope.train(args.train, folder / "model", design="hadm")
        rows, analyser = hadm.encode(frames[1])[0], hadm.detector
        routed, alone = best_time(lambda: analyser.score(rows))[0], best_time(lambda: analyser.flood.score(rows))[0]
        print(f"hadm scores in {routed:.2f} s, and its k-NN alone on every row in {alone:.2f} s")
        if args.rscript:
            truth = pl.when(pl.col("_label") == "normal").then(pl.lit("normal")).otherwise(pl.lit("attack"))
            parts = zip(frames, ("train", "test"), strict=True)
            both = pl.concat(each.select(*columns.names, truth=truth, part=pl.lit(part)) for each, part in parts)
            both.write_csv(folder / "rows.csv")
            (folder / "c50.R").write_text(R_PROGRAM)
            subprocess.run([args.rscript, folder / "c50.R", folder / "rows.csv"], check=True)


if __name__ == "__main__":
    main()
