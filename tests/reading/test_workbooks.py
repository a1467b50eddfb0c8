import datetime
import zipfile

import openpyxl
import pytest
import xlwt

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.tables import read_table

# Each cell's value, its number format, and the text that it should give.
CELLS = {
    "id": (7, "00000", "00007"),
    "born": (datetime.date(1980, 2, 13), "yyyy-mm-dd", "1980-02-13"),
    "phone": (4155550123, "yyyy-mm-dd", "4155550123"),
    "paid": (12.5, "General", "12.5"),
    "member": (True, "General", "true"),
    "name": ("Zoë", "General", "Zoë"),
}
SHOWN = [{name: text for name, (_, _, text) in CELLS.items()}]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_the_table_is_found_in_a_workbook(tmp_path):
    rows = [
        ["Customers"],
        [],
        [None, "id", "zip", "born"],
        [None, 1.0, 2134, datetime.date(1980, 2, 13)],
        [],
        [None, "007"],
    ]
    book = workbook(tmp_path / "t.xlsx", notes=[["Read me"], ["first"]], data=rows)
    book["data"]["C4"].number_format = "00000"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx").to_dict("index") == {
        4: {"id": "1", "zip": "02134", "born": "1980-02-13"},
        6: {"id": "007", "zip": "", "born": ""},
    }


def test_a_second_table_in_a_workbook_is_never_ignored_unless_hidden(tmp_path):
    book = workbook(tmp_path / "t.xlsx", north=[["id", "name"], [1, "Ann"]], south=[["id", "name"], [2, "Bob"]])
    with pytest.raises(PipelineError, match=r"several sheets \(north, south\)"):
        read_table(tmp_path / "t.xlsx")
    book["north"].sheet_state = "hidden"
    book.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx")["name"].tolist() == ["Bob"]


def rewrite(path, changes):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            for old, new in changes.items():
                part = part.replace(old, new)
            archive.writestr(name, part)


@pytest.mark.parametrize("strict", [False, True])
def test_xlsx_cells_are_read_as_they_show(tmp_path, strict):
    book = openpyxl.Workbook(iso_dates=strict)
    for number, (name, (value, number_format, _)) in enumerate(CELLS.items(), start=1):
        book.active.cell(1, number, name)
        book.active.cell(2, number, value).number_format = number_format
    book.save(tmp_path / "t.xlsx")
    if strict:
        usual, other = "http://schemas.openxmlformats.org/{}/2006/", "http://purl.oclc.org/ooxml/{}/"
        rewrite(
            tmp_path / "t.xlsx",
            {usual.format(part): other.format(part) for part in ("spreadsheetml", "officeDocument")},
        )
    assert read_table(tmp_path / "t.xlsx").to_dict("records") == SHOWN


def test_xls_cells_are_read_as_they_show(tmp_path):
    book = xlwt.Workbook()
    book.add_sheet("Notes").write(0, 0, "Exported on Monday")
    sheet = book.add_sheet("People")
    for number, (name, (value, number_format, _)) in enumerate(CELLS.items()):
        sheet.write(0, number, name)
        sheet.write(1, number, value, xlwt.easyxf(num_format_str=number_format))
    book.save(path := tmp_path / "t.xls")
    assert read_table(path).to_dict("records") == SHOWN
    path.write_bytes(path.read_bytes()[:700])
    with pytest.raises(PipelineError, match="not a readable xls workbook"):
        read_table(path)
    path.write_text("id\tname\n1\tAnn\n")
    assert read_table(path)["name"].tolist() == ["Ann"]


@pytest.mark.parametrize(
    "notes",
    [
        {"Sheet2": [["Exported", "Monday"], ["By", "sales"]]},
        {"Read me": [["column", "type", "meaning"], ["name", "text", "in full"], ["city", "text", "of birth"]]},
    ],
)
def test_a_sheet_of_notes_is_passed_over(tmp_path, notes):
    workbook(tmp_path / "t.xlsx", **notes, people=[["id", "name", "city"], [1, "Ann", "Oslo"], [2, "Bo", "Lund"]])
    assert read_table(tmp_path / "t.xlsx")["name"].tolist() == ["Ann", "Bo"]


def test_a_sheet_can_be_named(tmp_path):
    workbook(tmp_path / "t.xlsx", north=[["id", "name"], [1, "Ann"]], south=[["id", "name"], [2, "Bob"]])
    assert read_table(tmp_path / "t.xlsx", sheet="South")["name"].tolist() == ["Bob"]
    with pytest.raises(PipelineError, match=r"has no sheet 'soth'\. Did you mean `south`"):
        read_table(tmp_path / "t.xlsx", sheet="soth")


def test_a_formula_gives_its_saved_value_and_is_never_taken_for_a_blank(tmp_path):
    workbook(path := tmp_path / "t.xlsx", people=[["id", "age"], [1, "=20+10"]])
    with pytest.raises(PipelineError, match="sheet 'people', cell B2: no value was saved for its formula"):
        read_table(path)
    rewrite(path, {"<v />": "<v>30</v>", "<v></v>": "<v>30</v>"})
    assert read_table(path)["age"].tolist() == ["30"]
