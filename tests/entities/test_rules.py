import random
from collections import Counter
from itertools import combinations

import networkx
import numpy as np
import pandas as pd
import pytest

from em_pipeline.config.matching import MatchingSettings
from em_pipeline.core.errors import PipelineError
from em_pipeline.entities.rule_values import default_values, rule_values
from em_pipeline.entities.rulebook import Rulebook
from em_pipeline.entities.rules import Rules
from em_pipeline.quality.rule_checks import check_rules
from em_pipeline.resolving.methods import method_of
from tests.library import labels_of, people, records_of, serialized_of

SCORES = {"left": int, "right": int, "score": float, "found": bool}


class Linked:
    """Records linked under rules and the scores given, which are (id, id, score)."""

    def __init__(self, records, scores=(), labels=(), id_columns=None, **given):
        self.ids, self.settings = records.keys["id"].tolist(), MatchingSettings(**given)
        self.serialized, self.labels = serialized_of(records, **given), labels_of(records, labels)
        book = Rulebook.of(self.settings, self.serialized.schema, records, id_columns or {})
        self.rules = Rules.of(book, rule_values(book, book.tables(records)), default_values(book), len(records))
        by_pair = {tuple(sorted(map(self.ids.index, (one, other)))): score for one, other, score in scores}
        by_pair |= {(original, n): 1.0 for n, original in enumerate(self.serialized.originals) if original != n}
        rows = [(*pair, score, True) for pair, score in sorted(by_pair.items())]
        self.scores = pd.DataFrame(rows, columns=["left", "right", "score", "found"]).astype(SCORES)
        self.linkage = method_of(self.settings).link(self.serialized, self.scores, 0.5, self.labels, rules=self.rules)
        self.entities = {" ".join(ids) for _, ids in pd.Series(self.ids).groupby(self.linkage.groups) if len(ids) > 1}
        self.conflicts = [(self.ids[a], self.ids[b], why) for a, b, why in self.linkage.conflicts.to_numpy()]

    def check(self, groups):
        rules = self.rules.with_sources(self.serialized, self.settings)
        return check_rules(np.array(groups), rules, self.labels).problem


def table(**columns):
    """With a different name on each row, unless names are given."""
    count = len(next(iter(columns.values())))
    return pd.DataFrame({"name": [f"thing {'abcdefghijklmnopqrstuvwxyz'[n] * 3}" for n in range(count)]} | columns)


def test_a_blank_cannot_bridge_two_values():
    records = records_of(a=table(tax=["1234", "", "9876", "n/a"]))
    linked = Linked(records, [("a0", "a1", 0.9), ("a1", "a2", 0.99), ("a0", "a3", 0.8)], must_agree=["tax"])
    assert linked.entities == {"a0 a3", "a1 a2"}


def test_values_are_compared_as_their_kind_reads_them():
    crm = table(
        email=["Ann+shop@x.example", "bo@x.example", "cy@x.example"],
        email2=["", "bob@y.example", ""],
        birth_date=["1980-03-25", "1975-12-31", ""],
    )
    shop = table(email=["ann@x.example", "bob@y.example", "cy@x.example"], dob=["03/25/1980", "12/31/1975", ""])
    fields = {"born": {"columns": {"crm": "birth_date", "shop": "dob"}}}
    linked = Linked(records_of(crm=crm, shop=shop), same_if=[["email2", "dob"]], fields=fields)
    assert linked.entities == {"crm0 shop0", "crm1 shop1"}
    assert linked.linkage.matches["score"].tolist() == [1, 1]


def test_only_the_same_mailbox_joins_records():
    emails = ["ann.lee@x.example", "Ann <ANN.LEE+a@x.example>", "ann_lee@x.example", "no email", "no mail", "", ""]
    emails += ["desk@x.example"] * 2 + [f"p{n}@x.example" for n in range(15)]
    fields = {"email": {"kind": "email", "blanks": ["Desk@x.example"]}}
    assert Linked(records_of(a=table(email=emails)), same_if=[["email"]], fields=fields).entities == {"a0 a1"}


def test_an_overused_mailbox_joins_nobody():
    rows = [one | {"email": f"{max(n, 12)}@x.example".replace("12@", "no.one@")} for n, one in enumerate(people(200))]
    assert not Linked(records_of(a=rows), same_if=[["email"]]).entities


def test_an_address_is_the_same_in_any_order_of_its_columns():
    crm = table(street=["1 Elm Street", "2 Oak Road"], zip=["02112", "80204"], city=["Boston", "Denver"])
    shop = table(address=["1 Elm St, Boston 02112", "2 Oak Rd, Waco 76701"])
    fields = {"address": {"kind": "address", "columns": {"crm": ["street", "zip", "city"]}}}
    assert Linked(records_of(crm=crm, shop=shop), same_if=[["address"]], fields=fields).entities == {"crm0 shop0"}


def test_a_filler_for_a_phone_joins_nobody():
    phones = ["999-999-9999", "(999) 999-9999", "(518) 555-4120", "518-555-4120"]
    assert Linked(records_of(a=table(phone=phones)), same_if=[["phone"]]).entities == {"a2 a3"}


def test_a_filler_for_a_mailbox_joins_nobody():
    emails = ["none@none.com", "no-email@shop.example", "na@na.com", "nona@mail.example"] * 2
    people = table(email=emails, name=list("abcdefgh"))
    assert Linked(records_of(a=people), same_if=[["email"]]).entities == {"a3 a7"}


def test_rules_hold_where_every_accepted_pair_joins_its_groups():
    records = records_of(a=table(tax=["1234", "", "9876", "", "9876"]))
    scores = [("a0", "a1", 0.9), ("a1", "a2", 0.6), ("a2", "a3", 0.7)]
    linked = Linked(records, scores, method="em-join", same_if=[["tax"]], must_agree=["tax"])
    assert linked.entities == {"a0 a1", "a2 a3 a4"}


def test_a_column_that_holds_a_piece_of_a_field_stands_for_that_piece():
    crm = {"first_name": ["Ann", "Bob"], "last_name": ["Lee", "Day"], "street": ["1 Elm St", "2 Oak Rd"]}
    shop = {"full_name": ["Day, Robert", "Annie Lee"], "address": ["9 Ash St, 10115", "7 Fir Rd, 20095"]}
    bank = {"full_name": ["Al Fox", "Ed Orr"], "street": ["5 Bay St", "6 Low Rd"], "zip": ["20095", "80331"]}
    records = records_of(crm=crm | {"zip": ["10115", "20095"]}, shop=shop, bank=bank)
    assert Linked(records, same_if=[["last_name"]]).entities == {"crm0 shop1", "crm1 shop0"}
    assert Linked(records, same_if=[["zip"]]).entities == {"bank0 crm1"}


def test_a_rule_may_name_an_id_column():
    records = records_of(register=table(id=["0421", "0500"]), crm=table(number=["500", "77"]))
    assert Linked(records, id_columns={"register": "number"}, same_if=[["number"]]).entities == {"crm0 0500"}


def test_copies_that_differ_in_an_ignored_column_each_find_their_own():
    a = {"name": ["acme", "acme", "acme", "other"], "tenant": ["x", "y", "y", "x"]}
    records = records_of(a=a, b={"name": ["acme inc"], "tenant": ["y"]})
    linked = Linked(records, [("a0", "b0", 0.9)], must_agree=["tenant"], ignore=["tenant"])
    assert linked.entities == {"a1 a2 b0"}
    assert linked.conflicts == [("a0", "a1", "exact copies"), ("a0", "a2", "exact copies")]


def test_each_rank_overrules_the_next_and_is_listed():
    records = records_of(a=table(key=[*"ppqqrs"], country=["us", "us", "us", "ca", "us", "ca"]))
    labels = [("a0", "a1", False), ("a4", "a5", True)]
    linked = Linked(records, labels=labels, same_if=[["key"]], must_agree=["country"])
    assert linked.entities == {"a4 a5"}
    assert linked.conflicts == [
        ("a0", "a1", "same_if: key"),
        ("a2", "a3", "same_if: key"),
        ("a4", "a5", "must_agree: country"),
    ]


def test_the_records_of_a_reference_never_merge():
    records = records_of(list={"name": ["acme", "acme", "acme two"]}, crm={"name": ["acme inc", "acme 2", "acme co"]})
    scores = [("crm0", "list0", 0.9), ("crm0", "list2", 0.8), ("crm1", "list2", 0.9), ("crm2", "list0", 0.7)]
    assert Linked(records, scores, reference="list", same_if=[["name"]]).entities == {"crm0 crm2 list0", "crm1 list2"}


@pytest.mark.parametrize(("value", "merged"), [("000-00-0000", False), ("482-11-9371", True)])
def test_an_overused_identifier_joins_its_holders_unless_it_is_a_filler(value, merged):
    rows = [
        person | {"tax_id": value if n < 12 else str(400_000_000 + 7919 * n)} for n, person in enumerate(people(200))
    ]
    assert len(Linked(records_of(a=rows), same_if=[["tax_id"]]).entities) == merged


@pytest.mark.parametrize("filler", ["000-00-0000", "0", "999-99-9999", "XXX-XX-XXXX", "Pending", "applied for"])
def test_a_filler_that_few_records_hold_neither_joins_nor_parts_them(filler):
    records = records_of(a=table(tax_id=[filler, filler, *(str(400_000_000 + 7919 * n) for n in range(20))]))
    linked = Linked(records, [("a0", "a2", 0.9)], same_if=[["tax_id"]], must_agree=["tax_id"])
    assert linked.entities == {"a0 a2"}


def test_a_zero_counts_where_the_field_is_no_identifier():
    records = records_of(a=table(children=["0", "2", "0", "1"]))
    assert Linked(records, [("a0", "a1", 0.9), ("a0", "a2", 0.8)], must_agree=["children"]).entities == {"a0 a2"}


def test_an_unknown_name_is_refused():
    with pytest.raises(
        PipelineError, match=r"matching.must_agree: there is no field or column 'taxid'. Did you mean `tax_id`"
    ):
        Linked(records_of(a=table(tax_id=["1", "2"])), must_agree=["taxid"])


def test_the_check_fails_on_entities_that_break_a_rule():
    records = records_of(a=table(key=[*"ppq"], country=["us", "", "ca"]), b=table(key=[*"xy"], country=["", ""]))
    linked = Linked(records, same_if=[["key"]], must_agree=["country"], reference="b")
    assert linked.check([0, 0, 1, 2, 3]) is None
    assert "1 of `must_agree: country`" in linked.check([0, 0, 0, 2, 3])
    assert "1 of `same_if: key`" in linked.check([0, 1, 2, 3, 4])
    assert "1 of `reference: b`" in linked.check([0, 0, 1, 2, 2])


@pytest.mark.parametrize("seed", range(30))
def test_random_tables_against_brute_force(seed):
    draw, count = random.Random(seed), 14
    columns = {
        name: [draw.choice([*values, *[""] * blanks]) for _ in range(count)]
        for name, values, blanks in [
            ("k", "abcdef", 6),
            ("m", "ab", 1),
            ("n", "abc", 1),
            ("x", "ab", 4),
            ("y", "abc", 6),
        ]
    }
    records = records_of(a=table(**columns, id=[f"{n:02}" for n in range(count)]))
    rows, pairs = records.tables["a"].to_dict("index"), list(combinations(records.keys["id"], 2))
    labels = [(*pair, draw.random() < 0.4) for pair in draw.sample(pairs, seed % 5)]
    scores = [(*pair, draw.random()) for pair in draw.sample(pairs, 30)]
    linked = Linked(records, scores, labels, same_if=[["k"], ["m", "n"]], must_agree=["x", "y"])

    entity_of = dict(zip(linked.ids, linked.linkage.groups, strict=True))
    members = {id: {other for other in rows if entity_of[other] == entity_of[id]} for id in rows}
    answered = list(networkx.connected_components(networkx.Graph([(a, b) for a, b, same in labels if same])))

    def values(ids, column):
        return {rows[id][column] for id in ids} - {""}

    def may_join(ours, theirs):
        are_different = any({a, b} & ours and {a, b} & theirs for a, b, same in labels if not same)
        sides = [(values(ours, column), values(theirs, column)) for column in "xy"]
        return not are_different and all(one & other or not one or not other for one, other in sides)

    for a, b, same in labels:
        assert (b in members[a]) == (same or any({a, b} <= ids for ids in answered))
    for entity in members.values():
        for column in "xy":
            mixed = [values(ids, column) for ids in answered if ids <= entity and len(values(ids, column)) > 1]
            assert len(values(entity, column)) <= 1 or values(entity, column) == set().union(*mixed)
    ruled = [(a, b) for a, b in pairs if any(all(rows[a][c] == rows[b][c] != "" for c in rule) for rule in ("k", "mn"))]
    parted = [(a, b) for a, b in ruled if b not in members[a]]
    assert not any(may_join(members[a], members[b]) for a, b in parted)
    assert Counter((a, b) for a, b, why in linked.conflicts if why.startswith("same_if")) == Counter(parted)
    assert linked.check(linked.linkage.groups) is None

    # Scores rank last, so they only ever add to what the rules have joined.
    by_rules = Linked(records, [], labels, same_if=[["k"], ["m", "n"]])
    unopposed = Linked(records, scores, [], same_if=[["k"], ["m", "n"]])
    assert all(unopposed.linkage.groups[int(a)] == unopposed.linkage.groups[int(b)] for a, b in ruled)
    if not labels:
        chains = networkx.connected_components(networkx.Graph(ruled))
        assert by_rules.entities == {" ".join(sorted(ids)) for ids in chains}
