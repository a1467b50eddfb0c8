"""Tables of every shape come out right with no labels and no settings."""
# ruff: noqa: E501

import pytest

from tests.library import f1, mistyped, people, records_of, resolve

ANN = {"name": "Ann Lee", "city": "Leeds", "phone": "0113 496 0001"}
BOB = {"name": "Robert Marsh", "city": "Cardiff", "phone": "029 2018 0555"}
EVE = {"name": "Evelyn Okoro", "city": "Dundee", "phone": "01382 496772"}


def groups(*entities):
    return {frozenset(entity.split()) for entity in entities}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([ANN], groups()),
        ([ANN, BOB], groups()),
        ([ANN, BOB, EVE], groups()),
        ([ANN, BOB, ANN], groups("a0 a2")),
        ([ANN, ANN, ANN], groups("a0 a1 a2")),
        ([ANN, BOB, EVE, BOB | {"name": "Robert Marhs"}], groups("a1 a3")),
    ],
)
def test_tiny_tables(rows, expected):
    assert resolve(records_of(a=rows)).entities == expected


def test_one_row_tables_link_only_when_alike():
    assert resolve(records_of(a=[ANN], b=[ANN | {"name": "ANN LEE."}])).matches == groups("a0 b0")
    assert not resolve(records_of(a=[ANN], b=[BOB])).matches


def test_exact_copies_share_an_entity_within_and_across_linked_tables():
    result = resolve(records_of(a=[ANN, ANN, BOB, BOB], b=[EVE, ANN, ANN]))
    assert result.entities == groups("a0 a1 b1 b2", "a2 a3")
    assert groups("a0 b1", "a0 b2", "a1 b1", "a1 b2") <= result.matches


def test_values_that_differ_only_in_symbols_are_not_exact_copies():
    serialized = resolve(records_of(a=[{"name": "C++"}, {"name": "C#"}, {"name": " c# "}])).serialized
    assert serialized.originals.tolist() == [0, 1, 1]


def test_unrelated_tables_give_no_matches():
    products = [{"title": f"Cordless drill model DX{n * 37}", "price": f"{n}.99"} for n in range(300)]
    assert not resolve(records_of(a=people(300), b=products)).matches


def test_different_people_in_tables_of_one_layout_give_no_matches():
    everyone = people(1200)
    assert not resolve(records_of(a=everyone[:600], b=everyone[600:])).matches


@pytest.mark.parametrize("count", [10, 100, 3000])
def test_a_table_with_no_duplicates_stays_apart(count):
    assert not resolve(records_of(a=people(count))).entities


def test_blanks_and_placeholders_are_never_agreement():
    blank = dict.fromkeys(people(1)[0], "")
    sparse = [blank | {"name": person["name"]} for person in people(40, seed=1)]
    unknown = [dict.fromkeys(blank, "N/A") | {"name": person["name"]} for person in people(40, seed=2)]
    nothing = [blank, blank, dict.fromkeys(blank, "unknown"), dict.fromkeys(blank, "unknown")]
    rows = [row | {"country": "UK"} for row in people(100) + sparse + unknown + nothing]
    assert not resolve(records_of(a=rows)).entities


def test_constant_and_empty_columns_change_nothing():
    rows = people(200)
    rows += [mistyped(rows[n], n) for n in range(30)]
    padded = [row | {"country": "United Kingdom", "fax": ""} for row in rows]
    expected = groups(*(f"a{n} a{200 + n}" for n in range(30)))
    assert resolve(records_of(a=padded)).entities == resolve(records_of(a=rows)).entities == expected


def test_one_record_with_three_true_matches_among_one_to_one_links():
    left = people(200)
    right = [mistyped(person, n) for n, person in enumerate(left[:150])] + [mistyped(left[0], n, 1) for n in (500, 501)]
    assert groups("a0 b0", "a0 b150", "a0 b151") <= resolve(records_of(a=left, b=right)).matches


def test_cardinality_is_worked_out_and_can_be_declared():
    left = people(200)
    right = [mistyped(person, 1000 * copy + n, 1) for copy in range(3) for n, person in enumerate(left[:100])]
    records = records_of(a=left, b=right)
    found = resolve(records)
    assert found.scorer.duplicates == {"a": False, "b": True}
    assert f1(found.matches, groups(*(f"a{n % 100} b{n}" for n in range(300)))) > 0.97

    declared = resolve(records, duplicates={"b": False})
    for entity in declared.entities:
        assert len({tuple(right[int(key[1:])].values()) for key in entity if key[0] == "b"}) == 1


def test_linking_and_deduplication_together():
    left, right = people(100), people(100, seed=1)
    records = records_of(a=[*left, mistyped(left[0], 0)], b=[*right, mistyped(left[1], 1)])
    assert resolve(records).entities == groups("a1 b100")
    assert resolve(records, deduplicate=True).entities == groups("a1 b100", "a0 a100")


def test_one_entity_in_three_files():
    person = people(1, seed=9)[0]
    tables = {source: [mistyped(person, seed, 1), *people(50, seed)] for seed, source in enumerate("abc")}
    assert resolve(records_of(**tables)).entities == groups("a0 b0 c0")


def test_an_entity_of_hundreds_of_records_stays_whole():
    person = people(1, seed=9)[0]
    rows = [mistyped(person, n) for n in range(400)] + people(1000)
    assert resolve(records_of(a=rows)).entities == {frozenset(f"a{n}" for n in range(400))}


def test_thirty_copies_among_a_hundred_thousand_records():
    person = people(1, seed=9)[0]
    rows = [mistyped(person, n) for n in range(30)] + people(100_000)
    entities = resolve(records_of(a=rows)).entities
    assert frozenset(f"a{n}" for n in range(30)) in entities
    assert sum(map(len, entities)) < 30 + 20


def test_a_huge_group_of_identical_records_costs_no_more_than_its_rows():
    result = resolve(records_of(a=[ANN] * 20_000 + [BOB], b=[ANN] * 5000))
    assert [len(entity) for entity in result.entities] == [25_000]
    assert len(result.matches) < 40 * 25_000


def test_members_of_a_household_stay_apart():
    heads = people(300)
    others = people(100, seed=1)
    relatives = [
        other
        | {
            "name": f"{other['name'].split()[0]} {head['name'].split()[1]}",
            "street": head["street"],
            "town": head["town"],
        }
        for head, other in zip(heads, others, strict=False)
    ]
    rows = heads + relatives + [mistyped(heads[n], n) for n in range(50, 150)]
    assert f1(resolve(records_of(a=rows)).entities, groups(*(f"a{n} a{350 + n}" for n in range(50, 150)))) > 0.95


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (
            ["北京华夏科技有限公司|北京市海淀区中关村大街27号", "上海东方贸易有限公司|上海市浦东新区世纪大道100号", "广州天河食品厂|广州市天河区体育西路55号"],
            ["北京华夏科技公司|海淀区中关村大街27号", "上海东方贸易公司|浦东新区世纪大道100号", "深圳南山电子厂|深圳市南山区科苑路8号"],
        ),
        (
            ["أحمد عبد الله الخطيب|شارع النيل 12 القاهرة", "فاطمة الزهراء إبراهيم|طريق الملك فهد 45 الرياض", "يوسف منصور|شارع الحمرا 7 بيروت"],
            ["احمد عبدالله الخطيب|شارع النيل ١٢ القاهره", "فَاطِمَة الزهراء ابراهيم|طريق الملك فهد 45", "ليلى حداد|جادة الحبيب 90 تونس"],
        ),
        (
            ["José Núñez|Calle Álamo 4, Córdoba", "Zoë Müller-Løkke|Große Straße 9, Köln", "Łucja Wójcik|Długa 31, Łódź"],
            ["JOSE NUNEZ|Calle Alamo 4 Cordoba", "Zoe Muller Lokke|Grosse Strasse 9, Koln", "François Lefèvre|2 rue Hérold, Nîmes"],
        ),
    ],
    ids=["Chinese", "Arabic", "accents"],
)  # fmt: skip
def test_other_scripts(left, right):
    a, b = ([dict(zip(("name", "address"), row.split("|"), strict=True)) for row in rows] for rows in (left, right))
    assert resolve(records_of(a=a, b=b)).matches == groups("a0 b0", "a1 b1")
