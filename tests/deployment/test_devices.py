"""The device is chosen where the work runs. No GPU is needed: a flat index on the processor stands in for one."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np

from em_pipeline.candidates.vector_join import FAST, VectorIndex

VECTORS = np.eye(8, dtype=np.float32)


class StandIn:
    def __init__(self, flat):
        self.add, self.flat, self.searching, self.most_at_once = flat.add, flat, 0, 0

    def search(self, queries, k):
        self.searching += 1
        time.sleep(0.01)
        self.most_at_once = max(self.most_at_once, self.searching)
        self.searching -= 1
        return self.flat.search(queries, k)


def with_gpus(monkeypatch, count):
    made = []
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: count)
    monkeypatch.setattr(faiss, "index_cpu_to_all_gpus", lambda flat: made.append(StandIn(flat)) or made[-1], False)
    return made


def test_a_worker_searches_on_its_own_device(monkeypatch):
    with_gpus(monkeypatch, 0)
    index = VectorIndex(VECTORS, 8, FAST._replace(cost=0))
    for gpus, kind in ((1, "gpu"), (0, "hnsw")):
        sent = pickle.dumps(index)
        with_gpus(monkeypatch, gpus)
        index = pickle.loads(sent)
        assert (index.kind, index.nearest(VECTORS, 1)[1].tolist()) == (kind, list(range(8)))


def test_threads_take_turns_at_a_gpu_index(monkeypatch):
    made = with_gpus(monkeypatch, 1)
    index = VectorIndex(VECTORS, 8, FAST._replace(cost=0))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(index.nearest, [VECTORS] * 4, [1] * 4))
    assert made[0].most_at_once == 1
