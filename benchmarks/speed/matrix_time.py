"""How much of one FID matrix's time is spent outside the networks.

python -m benchmarks.speed.matrix_time EXPLICIT_RUN
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import pargan_tf
from pargan_tf.evaluation.metrics import make_metrics
from pargan_tf.evaluation.protocols import Protocols
from pargan_tf.workflows.train import open_evaluation_data

model, [metric] = pargan_tf.load(sys.argv[1]), make_metrics(["fid"])
protocols = Protocols(model, open_evaluation_data(model.config, Path(sys.argv[1]), None), samples=100)
inside = []


def add_timer(network):
    def call(*arguments):
        start, result = time.perf_counter(), network(*arguments)
        inside.append(time.perf_counter() - start)
        return result

    return call


model.encode, model.decode, metric.extract.network = map(
    add_timer, (model.encode, model.decode, metric.extract.network)
)
with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
    start = time.perf_counter()
    [table] = protocols.comparisons[0].compute_tables(metric)
    total = time.perf_counter() - start
print(f"{len(table.rows)}×{len(table.columns)}, {table.counts}")
print(f"{total:.0f} s, {1 - sum(inside) / total:.1%} outside the networks")
