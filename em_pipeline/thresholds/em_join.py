"""The cosine threshold of `method: em-join`: a coarse descent on F1, then a fine search around its best step.

This is Algorithm 3 of Santana, Lima and Ribeiro, "EM-Join: Efficient Entity Matching Using Embedding-Based Similarity
Join" (ICEIS 2025). As printed, it descends for as long as F1 does not fall, which is for ever once every joined pair is
accepted. Here it also stops at the join's floor.
"""

import numpy as np

from em_pipeline.thresholds.sweep import Ranking

FLOOR = 0.6
COARSE_STEP = 0.05
FINE_OFFSETS = 0.01 * np.array([-4, -3, -2, -1, 1, 2, 3, 4])


def find_optimal_threshold(labelled: Ranking, highest_similarity: float) -> float:
    best = threshold = max(highest_similarity, FLOOR)
    best_f1 = 0.0
    while (f1 := labelled.at(threshold).f1[0]) >= best_f1:
        if f1 > best_f1:
            best, best_f1 = threshold, f1
        if threshold == FLOOR:
            break
        threshold = max(threshold - COARSE_STEP, FLOOR)
    fine = labelled.at(np.maximum(best + FINE_OFFSETS, FLOOR))
    return float(fine.thresholds[fine.f1.argmax()] if fine.f1.max() > best_f1 else best)
