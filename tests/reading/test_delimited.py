import csv
import gzip
import io
import os
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading import limits
from em_pipeline.reading.tables import read_table

CLEAN = 'id,name,city,price\n007,José Müller,Zürich,12.50\n2,"Smith, Ann",,3\n3,N/A,Œuvre – Nord,4\n'  # noqa: RUF001
ROWS = [["007", "José Müller", "Zürich", "12.50"], ["2", "Smith, Ann", "", "3"], ["3", "N/A", "Œuvre – Nord", "4"]]  # noqa: RUF001
HEADER = ["id", "name", "city", "price"]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="people.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": written([HEADER, *ROWS], delimiter=";"),
    "tabs": written([HEADER, *ROWS], delimiter="\t"),
    "bars": written([HEADER, *ROWS], delimiter="|"),
    "declared separator": "sep=^\n" + written([HEADER, *ROWS], delimiter="^"),
    "all quoted": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "spaces after separators": CLEAN.replace(",", ", ").replace("Smith,  ", "Smith, "),
    "spaces in headers": CLEAN.replace("id,name,", " id ,name ,"),
    "title": "Customers, north\n\n" + CLEAN,
    "title without a gap": "Customers\n" + CLEAN,
    "title saved by a spreadsheet": "Customers,,,\n,,,\n" + CLEAN,
    "title over semicolons": "Customers, north\n" + written([HEADER, *ROWS], delimiter=";"),
    "export details": "Exported,2024-01-31\nBy,ann\n\n" + CLEAN,
    "group names": "Key,Person,,Money\n" + CLEAN,
    "units": CLEAN.replace("price\n", "price\n,,,$\n"),
    "units, with a dash for none": CLEAN.replace("price\n", "price\n,-,-,$\n"),
    "totals": CLEAN + "Total,,,19.5\n",
    "totals as money": CLEAN + "Grand total,,,$19.50\n",
    "totals with a currency after them": CLEAN + "Total,,,19.50 €\n",
    "empty rows": "\n" + CLEAN.replace("\n2,", "\n\n,,,\n2,") + "\n\n",
    "a line of spaces": CLEAN.replace("\n2,", "\n  \n2,"),
    "separator ends each line": CLEAN.replace("\n", ",\n"),
    "separator ends each record": CLEAN.replace("\n", ",\n").replace("price,", "price"),
    "separator ends the header": CLEAN.replace("price", "price,"),
    "files joined": CLEAN.replace("\n2,", "\n\ufeffid,name,city,price\n2,"),
}


@pytest.mark.parametrize("variant", SAME_TABLE)
def test_a_file_as_people_save_it_is_the_clean_table(read, variant):
    table = read(SAME_TABLE[variant])
    assert list(table.columns) == HEADER
    assert table.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("name", ["people.csv.gz", "PEOPLE.TSV.GZ"])
def test_gzip(read, name):
    assert read(gzip.compress(SAME_TABLE["tabs"].encode("utf-16")), name).to_numpy().tolist() == ROWS


def test_rows_that_are_left_out_are_logged_by_line(read, caplog):
    read("Customers\n" + CLEAN.replace("\n2,", "\nid,name,city,price\n2,") + "Total,,,19.5\n")
    assert "header is on line 2" in caplog.text
    assert "line 4 repeats the header" in caplog.text
    assert "line 7 holds totals" in caplog.text


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("name,staff\nShell,5\nBP,7\nTotal,9\n", ["name", "staff"], 3),
        (",name\n0,Ann\n1,Bob\n", ["column_1", "name"], 2),
        ("name,,city\n\nAnn,x,Leeds\n", ["name", "column_2", "city"], 1),
        ("id,name,,\na,Ann,x,y\n", ["id", "name", "column_3", "column_4"], 1),
        ("id,phone,phone,phone_2\n1,2,3,4\n", ["id", "phone", "phone_3", "phone_2"], 1),
        ('name\nAnn\n"Smith, Bob"\nname\n', ["name"], 3),
        ("name;price\nA, B, C;1,5\nD, E, F;2,5\n", ["name", "price"], 2),
        ("country,2019,2020\nPeru,1,2\n", ["country", "2019", "2020"], 1),
        ('id,"first\nname"\n1,Ann\n', ["id", "first name"], 1),
        ("id,name", ["id", "name"], 0),
        ("country,2019,2020\nPeru,1500,2300\n", ["country", "2019", "2020"], 1),
        ("name,Address 2,Active\nAnn,Apt 4,Active\nBo,Suite 12,Inactive\n", ["name", "Address 2", "Active"], 2),
        ("<name>,<city>\nAnn,Leeds\n", ["<name>", "<city>"], 1),
        ('name,paid\nAnn,"1,000.00"\nBo,"5,000.00"\nTotal,"6,000.00"\n', ["name", "paid"], 2),
        ("name;paid\nAnn;1.000,50\nBo;(0,25)\nTotal;1.000,25 €\n", ["name", "paid"], 2),
        ("name,paid\nAnn,2\nBo,4\nTotal,$6\n", ["name", "paid"], 2),
        ("name,street\nShell,1 York Rd\nBP,1 Mall\nTotal,2 Place Millier\n", ["name", "street"], 3),
    ],
)
def test_unusual_tables_lose_nothing(read, text, columns, rows):
    table = read(text)
    assert (list(table.columns), len(table)) == (columns, rows)


def test_doubled_quotes_in_quoted_tsv_are_one_quote(read):
    assert read('id\tname\n \n1\t"12"" single"\n', "songs.tsv")["name"].tolist() == ['12" single']


def test_quotes_in_unquoted_tsv_are_text(read):
    table = read('id\tname\n1\t"Weird Al" Yankovic\n2\t"open\n3\t12" single\n', "songs.tsv")
    assert table["name"].tolist() == ['"Weird Al" Yankovic', '"open', '12" single']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            'id,name\n1,"two\nlines"\n2,Smith, Ann\n3,Bob\n',
            r"line 4: the header \(line 1\) has 2 cells but this row has 3",
        ),
        ("id,name,city\n1,Ann,Leeds\n2,Bo", "line 3: .* this row has 2.*complete"),
        ("name\nSmith, Ann\nJones, Bob\n", "line 2: .* this row has 2"),
        ('id,name\n1,"Ann\n2,Bob\n', "line 2: a quoted cell is never closed"),
        ('id,name\n1,"Ann\n2,Bob\n3,"Cy"\n', "line 2: a quoted cell is never closed"),
        ("1,Ann,Leeds\n2,Bob,York\n", "line 1: this is a record, not column names"),
        ("", "is empty"),
        (",,\n \n", "is empty"),
        ("C10003,Daniel Moore,Kansas City,64121\nC10004,Ann Lee,Reno,89501\n", "line 1: this is a record"),
        ("Dan Moore,Boise,ID,83702\nAnn Lee,Reno,NV,89501\n", "line 1: this is a record"),
        ("Dan Moore,Boise,1984\nAnn Lee,Reno,1979\n", "line 1: this is a record"),
        ("Dan Moore,Leeds,England\nAnn Lee,Leeds,England\n", "line 1: this is a record"),
        (b"\x00\x01\x02,\x00\x00\x07\n", "is not a table but binary data"),
        (b"%PDF-1.4\n%\xe2\xe3\n", "is not a table but a file of the type application/pdf"),
        ('<?xml version="1.0"?>\n<people>\n<name>Ann</name>\n</people>\n', "is not a table but XML or HTML"),
        ("<people>\n  <name>Ann</name>\n</people>\n", "is not a table but XML or HTML"),
        ("id,name\n1," + "x" * 1_000_001, "line 2.*longer than the limit of 1,000,000 characters"),
        ("x" * 1_000_001 + "\n1\n", "first row.*longer than the limit of 1,000,000 characters"),
        ("id, name\n1, " + "x" * 1_000_001, "line 2.*longer than the limit of 1,000,000 characters"),
        (",".join(f"c{number}" for number in range(1501)), "limit of 1,500 columns"),
    ],
    ids=range(20),
)
def test_refusals_name_the_file_the_line_and_the_cause(read, content, message):
    with pytest.raises(PipelineError, match=f"people.csv.*{message}"):
        read(content)


NAMES = {
    "cp1250": ["Łukasz Wójcik,Łódź", "Małgorzata Dąbrowska,Gdańsk", "Paweł Zieliński,Poznań"],
    "cp1251": ["Иван Петров,Москва", "Мария Соколова,Казань", "Алексей Смирнов,Пермь"],
    "cp1253": ["Γιώργος Παπαδόπουλος,Αθήνα", "Ελένη Νικολάου,Πάτρα"],
    "cp1254": ["Ayşe Yılmaz,İstanbul", "Çağlar Doğan,Muğla", "Barış Şahin,Eskişehir"],  # noqa: RUF001
    "shift_jis": ["山田太郎,東京都港区", "佐藤花子,大阪府堺市", "すずき一郎,名古屋市"],
    "gbk": ["王伟,北京市海淀区", "李娜,上海市浦东新区", "张敏,广州市天河区"],
    "big5": ["陳志明,臺北市大安區", "林淑芬,高雄市三民區", "黃建國,臺中市西屯區"],
}


@pytest.mark.parametrize("encoding", NAMES)
def test_legacy_encodings_are_told_apart(read, encoding):
    table = read("\n".join(["name,city", *NAMES[encoding]]).encode(encoding))
    assert list(map(",".join, table.to_numpy())) == NAMES[encoding]


@pytest.mark.parametrize("encoding", NAMES)
@pytest.mark.parametrize("layout", ["late", "sparse", "wide"])
def test_plain_text_does_not_hide_the_encoding(read, encoding, layout):
    note = "called about the last order and asked for a new invoice " * (400 if layout == "wide" else 1)
    own = [f"{name},{note}" for name in NAMES[encoding]]
    plain = [f"Ann Lee,Leeds,{note}"] * (0 if layout == "wide" else 400)
    rows = plain + own if layout == "late" else [row for one in own for row in (*plain, one)]
    table = read("\n".join(["name,city,note", *rows]).encode(encoding))
    assert list(map(",".join, table.to_numpy())) == rows


@pytest.mark.parametrize("name", ["Ann\x01Lee", "Ann Lee\x1f", "\x1b[1mAnn", "Zo\x02ë Müller"])
def test_a_control_character_does_not_make_a_short_file_binary(read, name):
    assert read(f"id,name\n1,{name}\n".encode("cp1252"))["name"].tolist() == [name]


def test_a_named_encoding_serves_for_files_that_are_not_unicode(read):
    for saved_as in ("cp850", "utf-8", "utf-16"):
        assert read("id,name\n1,Zoë\n".encode(saved_as), encoding="cp850")["name"].tolist() == ["Zoë"]
    with pytest.raises(PipelineError, match="line 3: this is not text in utf-8"):
        read("id,name\n1,Ann\n2,Zoë\n".encode("cp850"), encoding="utf-8")


def zipped(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return content.getvalue()


def test_a_zip_of_one_table(read):
    content = zipped("export/people.csv", "README.txt", "__MACOSX/export/._people.csv")
    assert read(content, "people.zip").to_numpy().tolist() == ROWS
    with pytest.raises(PipelineError, match="is a zip of 2 tables"):
        read(zipped("north.csv", "south.csv"), "people.zip")
    with pytest.raises(PipelineError, match="cut short"):
        read(content[:-30], "people.zip")


@pytest.mark.parametrize(
    "name", ["Zoë", "Åsa Öberg", "Peña Muñoz", "£5 ½ off", "Größe 40°", "Hélène Lefèvre", "Þórður"]
)
def test_windows_1252_is_not_taken_for_another(read, name):
    assert read(f"id,name\n1,{name}\n".encode("cp1252"))["name"].tolist() == [name]


def test_unreadable_files(read, tmp_path):
    with pytest.raises(PipelineError, match=r"absent\.csv does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(PipelineError, match="cannot be read: Is a directory"):
        read_table(tmp_path)
    with pytest.raises(PipelineError, match="cut short"):
        read(gzip.compress(CLEAN.encode())[:-12], "people.csv.gz")


@pytest.mark.parametrize(
    ("limit", "line"), [("MAX_BYTES", "1,a\n"), ("MAX_LINES", "\n"), ("MAX_CELLS", ",\n"), ("MAX_LINE_BYTES", "a")]
)
def test_limits_apply_after_decompression(read, monkeypatch, limit, line):
    monkeypatch.setattr(limits, limit, 5000)
    with pytest.raises(PipelineError, match="limit of 5,000"):
        read(gzip.compress(("id,name\n" + line * 20_000).encode()), "people.csv.gz")


def test_a_file_far_past_the_limit_is_refused_within_a_cap_on_memory_and_time(tmp_path):
    hundred_megabytes = gzip.compress((b"1," + b"a" * 100_000 + b"\n") * 1000, 1)
    (path := tmp_path / "huge.csv.gz").write_bytes(gzip.compress(b"id,name\n") + hundred_megabytes * 100)
    capped = ["bash", "-c", 'ulimit -d 1500000 -t 60 && exec "$@"', "-", sys.executable, "-m", "em_pipeline"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # each thread's stack counts against the cap
    done = subprocess.run([*capped, "match", path], cwd=tmp_path, env=one_thread, capture_output=True, text=True)
    assert "huge.csv.gz holds more than the limit of 5,000,000,000 bytes" in done.stderr


CELLS = st.text(st.sampled_from('ab1 ,;|\t"\r\né€') | st.characters(codec="utf-8", min_codepoint=32), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=250)
@given(
    rows=st.lists(st.lists(CELLS, min_size=2, max_size=2), max_size=5),
    separator=st.sampled_from(",;|\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    irregular=st.booleans(),
)
def test_whatever_python_writes_comes_back_with_its_line(tmp_path_factory, rows, separator, encoding, irregular):
    rows = [[f"k{number}", *row] for number, row in enumerate(rows)]
    text, lines = written([["id", "a", "b"]], delimiter=separator) + " \r\n" * irregular, []
    for row in rows:
        lines.append(len(text.encode().splitlines()) + 1)
        text += written([row], delimiter=separator)
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode(encoding))
    table = read_table(path)
    assert (table.to_numpy().tolist(), table.index.tolist()) == (rows, lines)
