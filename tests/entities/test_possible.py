import numpy as np
import pandas as pd

from em_pipeline.entities.best import best_in_reference
from em_pipeline.entities.linking import Linkage
from em_pipeline.entities.possible import possible_pairs
from em_pipeline.entities.rules import NO_PAIRS, Agreement, Rules


def pairs(*rows, value="score"):
    return pd.DataFrame(rows, columns=["left", "right", value])


def test_each_two_entities_in_doubt_are_listed_once_with_the_reason():
    groups = np.array([0, 0, 1, 2, 3, 4, 5, 6])
    scores = pairs(
        (0, 1, 0.9), (0, 2, 0.3), (1, 2, 0.4), (0, 3, 0.1), (1, 4, 0.6), (0, 5, 0.9), (2, 6, 0.9), (6, 7, 0.3)
    )
    countries = Agreement.of("must_agree: country", np.array([1, 5, 6, 7]), np.array([1, 2, 3, 4]), count=8)
    labels, rules = pairs((2, 6, False), value="same"), Rules(NO_PAIRS, [countries])
    assert possible_pairs(scores.assign(found=True), 0.5, labels, groups, rules).to_numpy().tolist() == [
        [0, 5, 0.9, "must_agree: country"],
        [1, 4, 0.6, "outweighed by other pairs"],
        [1, 2, 0.4, "near the threshold"],
    ]


def test_the_best_three_start_with_the_match_and_leave_out_what_is_labelled_different():
    is_reference = np.arange(7) >= 2
    ranked = pairs((0, 2, 0.9), (0, 3, 0.8), (0, 4, 0.7), (0, 5, 0.0), (0, 6, 0.0)).assign(similarity=[9, 8, 7, 1, 2])
    linkage = Linkage(pairs((0, 1, 0.9), (0, 4, 0.7)), np.array([0, 0, 1, 2, 0, 3, 4]), NO_PAIRS)
    best = best_in_reference(is_reference, np.arange(7), ranked, linkage, pairs((0, 2, False), value="same"))
    assert best.to_numpy().tolist() == [
        [0, 1, 4, 0.7, True],
        [0, 2, 3, 0.8, False],
        [0, 3, 6, 0.0, False],
        [1, 1, 4, 0.0, True],
    ]
