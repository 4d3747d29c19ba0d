"""The Python API's commands on a Spark cluster. Paths enter, and the same results leave. docs/spark.md describes it.

Spark schedules the tasks and repeats those that fail. Bulk data passes between them as files in a folder that every
machine mounts, so no packet crosses the JVM. PySpark is imported only when a command runs.
"""

from epitope.spark.cluster import Sizes
from epitope.spark.flows import write_flows
from epitope.spark.scanning import scan
from epitope.spark.scoring import score
from epitope.spark.streaming import follow
from epitope.spark.training import train

__all__ = ["Sizes", "follow", "scan", "score", "train", "write_flows"]
