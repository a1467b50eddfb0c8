import openpyxl
import pytest

from em_pipeline import Project
from tests.projects import edit, invoke, read
from tests.review.support import FORMULA, MARKUP, ODD_COLUMN, PAIR, pairs_in


def review(folder, *options):
    return invoke("review", "--project", folder, *options)


@pytest.fixture
def sheet(awkward, tmp_path):
    assert review(awkward, "--export", tmp_path / "sheet.csv", "--count", 10).exit_code == 0
    return tmp_path / "sheet.csv"


def test_answers_in_a_sheet_are_obeyed_and_not_asked_again(awkward, sheet):
    rows = read(sheet)
    assert list(rows.columns[:7]) == [*PAIR, "label", "name (left)", "name (right)"]
    assert (len(set(pairs_in(rows))), set(rows["label"])) == (10, {""})
    assert list(rows["name (left)"]) == list(read(awkward / "crm.csv").set_index("id")["name"][rows["left_id"]])
    assert set(rows[f"{ODD_COLUMN} (right)"]) == {f"'{FORMULA}"}

    rows["label"] = ["1", "Yes", "y", "TRUE", "0", "no", " N", "false", "", ""]
    rows.to_csv(sheet, sep=";", encoding="utf-8-sig", lineterminator="\r\n", index=False)
    assert "not imported yet" in review(awkward, "--export", sheet).output
    assert "Answers imported: 8 (4 same, 4 different)." in review(awkward, "--import", sheet).output
    assert "Answers imported: 0 (0 same, 0 different). Already known: 8." in review(awkward, "--import", sheet).output

    Project(awkward).run()
    matches = set(pairs_in(read(awkward / "output/matches.csv")))
    assert [pair in matches for pair in pairs_in(rows[:8])] == [True] * 4 + [False] * 4
    assert "all that are left to ask" in review(awkward, "--export", sheet, "--count", 5000).output
    assert set(pairs_in(rows)) - set(pairs_in(read(sheet))) == set(pairs_in(rows[:8]))
    report = (awkward / "output/report.html").read_text()
    assert "8 from review" in report
    assert "not measured" in report


def test_a_sheet_that_contradicts_earlier_answers_says_which(awkward, tmp_path):
    one, other = read(awkward / "crm.csv")["id"][1:3]
    between = read(awkward / "shop.csv")["customer_id"][0]

    def imported(*rows):
        (tmp_path / "sheet.csv").write_text("\n".join([",".join([*PAIR, "label"]), *rows]))
        return review(awkward, "--import", tmp_path / "sheet.csv").output

    assert "Warning" not in imported(f"crm,{one},shop,{between},yes", f"crm,{one},crm,{other},no")
    warning = imported(f"crm,{other},shop,{between},yes")
    assert f"crm:{one} and shop:{between} are the same\n" in warning
    assert f"crm:{other} and shop:{between} are the same\n" in warning
    assert f"crm:{one} and crm:{other} are different\n" in warning
    assert "Warning" not in imported(f"crm,{one},shop,{between},no")


def test_a_workbook_keeps_values_as_text_and_comes_back_with_typed_labels(awkward, tmp_path):
    path = tmp_path / "sheet.xlsx"
    review(awkward, "--export", path, "--count", 3)
    book = openpyxl.load_workbook(path)
    assert [(cell.value, cell.data_type) for cell in book.active[2][-2:]] == [(MARKUP, "s"), (FORMULA, "s")]
    book.active["E2"], book.active["E4"] = True, 0
    book.save(path)
    review(awkward, "--import", path)
    answers = [(answer.left_id, answer.label) for answer in Project(awkward).answers.read()]
    assert answers == [(book.active["B2"].value, "same"), (book.active["B4"].value, "different")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="label"), "sheet.csv has no label column"),
        (lambda rows: rows.assign(label=["y"] * 9 + ["perhaps"]), "line 11: the label column must say yes or no"),
        (
            lambda rows: rows.assign(label="y", right_id=[*rows["right_id"][:9], "W0"]),
            "line 11: shop has no record with the id 'W0'",
        ),
        (lambda rows: rows.loc[[0, 1, 0]].assign(label=list("yyn")), "lines 2 and 4: one pair is answered both ways"),
    ],
)
def test_a_faulty_sheet_is_refused_whole(awkward, sheet, change, message):
    edit(sheet, change)
    result = review(awkward, "--import", sheet)
    assert (result.exit_code, Project(awkward).answers.read()) == (1, [])
    assert message in result.output


def test_an_export_does_not_replace_some_other_file(awkward):
    for name in ("crm.csv", "truth.csv"):
        before = (awkward / name).read_bytes()
        assert "is not a sheet that this project can import" in review(awkward, "--export", awkward / name).output
        assert (awkward / name).read_bytes() == before
