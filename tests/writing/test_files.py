import csv

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.pairs import read_pairs
from em_pipeline.reading.tables import read_table
from em_pipeline.writing import delimited
from em_pipeline.writing.tables import write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", '=HYPERLINK("x","y")', "+1-555-0100"]
HARMLESS = ["-5", "-1.5e3", "+441234567", "-12,50", "-5%", "-", "a=b", "007", "'tis", "#N/A"]
IDS = ["007", "7", "1e5", "12345678901234567890", "=x", "'=x", "'007", "'a", "1.50", "3-4", "MAR1", "TRUE", "+5", "é,1"]


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_stay_text_in_csv(tmp_path):
    write_table(pd.DataFrame({"=name": FORMULAS + HARMLESS, "score": -0.5}), tmp_path / "t.csv")
    expected = [f"'{formula}" for formula in FORMULAS] + HARMLESS
    assert csv_rows(tmp_path / "t.csv") == [["'=name", "score"], *([value, "-0.5"] for value in expected)]


def test_formulas_stay_text_in_xlsx(tmp_path):
    write_table(pd.DataFrame({"=name": FORMULAS + HARMLESS, "score": -0.5}), tmp_path / "t.xlsx")
    names, scores = openpyxl.load_workbook(tmp_path / "t.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in names] == [(text, "s") for text in ["=name", *FORMULAS, *HARMLESS]]
    assert scores[1].value == -0.5


def test_xlsx_holds_characters_that_xml_cannot(tmp_path):
    values = ["a\x0bb", "nul\x00", "two\r\nlines", "_x000D_", " padded "]
    write_table(pd.DataFrame({"name": values}), tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["name"].tolist() == values


def test_parquet_is_exact(tmp_path):
    frame = pd.DataFrame({"name": FORMULAS, "score": 0.1, "from": pd.array([1, None] * 4, "Int64")})
    write_table(frame, tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), frame)


def test_csv_is_plain_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_ROWS", 2)
    frame = pd.DataFrame({"id": ["007", "a,b", ""], "n": pd.array([1, None, 3], "Int64"), "score": [0.25, 1, None]})
    write_table(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == b'id,n,score\n007,1,0.25\n"a,b",,1\n,3,\n'
    write_table(frame[:0], tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == b"id,n,score\n"


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 3), st.lists(st.text('a1 ,;"\r\n\té\0', max_size=5), min_size=3, max_size=12))
def test_python_reads_back_any_text(tmp_path_factory, width, cells):
    rows = [cells[start : start + width] for start in range(0, len(cells) - width + 1, width)]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(pd.DataFrame(rows), path)
    assert csv_rows(path)[1:] == rows


def as_a_spreadsheet_saves(cell):
    assert not cell.startswith("=")
    try:
        return f"{float(cell):.11g}"
    except ValueError:
        return {"3-4": "04-Mar", "MAR1": "01-Mar"}.get(cell, cell)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_ids_survive_a_review_sheet(tmp_path, suffix):
    path = tmp_path / f"sheet{suffix}"
    sheet = pd.DataFrame({"label": "", "left_source": "01", "left_id": IDS, "right_source": "b", "right_id": IDS[::-1]})
    write_table(sheet, path)
    if suffix == ".csv":
        header, *rows = csv_rows(path)
        with path.open("w", newline="", encoding="cp1252") as file:
            answered = [["yes", *map(as_a_spreadsheet_saves, row[1:])] for row in rows]
            csv.writer(file, delimiter=";").writerows([header, *answered])
    else:
        book = openpyxl.load_workbook(path)
        for cell in book.active["A"][1:]:
            cell.value = 1
        book.save(path)
    keys = list(sheet.columns[1:])
    pd.testing.assert_frame_equal(read_pairs(path, ["01", "b"])[keys], sheet[keys])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "t.xlsx").write_text("old")
    with pytest.raises(PipelineError, match="at most 32,767 characters"):
        write_table(pd.DataFrame({"text": ["x" * 40_000]}), tmp_path / "t.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "message"), [("t.ods", "must end in"), ("absent/t.csv", "No such file or directory")])
def test_refusals(tmp_path, name, message):
    with pytest.raises(PipelineError, match=message):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / name)
