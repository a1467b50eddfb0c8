"""Everyday situations come out right with no labels and no settings, and a few answers teach what "same" means."""

import random

import numpy as np
import pytest

from em_pipeline.review.choosing import choose_pairs
from tests import situations
from tests.library import f1, labels_of, mistyped, people, records_of, resolve

SITUATIONS = [
    *("twins", "couples", "fathers_and_sons", "a_default_birth_date_in_care_homes", "nicknames", "split_columns"),
    *("other_scripts", "flats", "pack_sizes", "editions", "legal_forms", "acronyms", "near_amounts_and_dates"),
    *("a_crowd_of_junk", "many_exact_copies", "sequels", "monthly_invoices", "colleagues"),
]


@pytest.mark.parametrize("name", SITUATIONS)
def test_matches_are_found_and_look_alikes_stay_apart(name):
    true, found, confused = situations.outcome(getattr(situations, name))
    assert len(found & true) >= 0.97 * len(true)
    assert len(found - true) <= 0.03 * len(true)
    assert confused <= 0.1


def test_strangers_who_give_the_same_answers_are_not_one_person():
    answers = np.random.default_rng(0).integers(3, size=(2, 1500, 6))
    result = resolve(
        records_of(
            **{source: {f"q{n}": wave[:, n] for n in range(6)} for source, wave in zip("ab", answers, strict=True)}
        )
    )
    assert len(result.matches) < 30  # about 3,000 pairs agree on everything


def test_an_entity_far_larger_than_any_neighbourhood_is_whole():
    """Its records name many departments, and share only the institution."""
    draw, strangers = random.Random(0), people(900)
    departments = [f"Department of {person['name']}" for person in strangers[:400]]
    rows = [f"{draw.choice(departments)}, University of Tavemouth, Tavemouth" for _ in range(600)]
    rows += [f"{draw.choice(departments)}, {person['name']} College, {person['town']}" for person in strangers]
    largest = max(resolve(records_of(a={"affiliation": rows})).entities, key=len)
    assert f1(largest, {f"a{n}" for n in range(600)}) > 0.97


def answered(records, truth, sheets, size=25):
    result, pairs, ids = resolve(records), [], records.keys["id"].to_numpy()
    for _ in range(sheets):
        asked = choose_pairs(result.scores, result.linkage.groups, labels_of(records, pairs), size)
        pairs += [
            (one, other, frozenset((one, other)) in truth)
            for one, other in zip(ids[asked["left"]], ids[asked["right"]], strict=True)
        ]
        result = resolve(records, pairs, chosen=True)
    return result


def test_fifty_answers_teach_that_a_household_is_what_is_wanted():
    heads, others = people(500), people(300, seed=1)
    members = [
        head | {"name": f"{other['name'].split()[0]} {head['name'].split()[1]}", "born": other["born"]}
        for head, other in zip(heads, others, strict=False)
    ]
    records = records_of(a=heads, b=members + people(200, seed=2))
    truth = {frozenset((f"a{n}", f"b{n}")) for n in range(300)}
    assert f1(resolve(records).matches, truth) < 0.5
    assert f1(answered(records, truth, sheets=2).matches, truth) > 0.95


def test_true_answers_leave_a_good_result_no_worse():
    left = people(500)
    records = records_of(
        a=left, b=[mistyped(person, n, 3) for n, person in enumerate(left[:300])] + people(200, seed=1)
    )
    truth = {frozenset((f"a{n}", f"b{n}")) for n in range(300)}
    assert f1(answered(records, truth, sheets=2).matches, truth) >= f1(resolve(records).matches, truth) > 0.95
