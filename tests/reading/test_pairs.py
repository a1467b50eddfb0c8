import pandas as pd
import pytest

from em_pipeline.core.errors import PipelineError
from em_pipeline.reading.pairs import read_pairs

TWO = ["shop", "crm"]
KNOWN = {"shop": ["s1", "s2", "12"], "crm": ["c1", "007", "08", "8.0"], "erp": ["e1"]}


@pytest.fixture
def read(tmp_path):
    def read(text, sources=TWO, known=None):
        (tmp_path / "labels.csv").write_text(text)
        return read_pairs(tmp_path / "labels.csv", sources, known)

    return read


@pytest.mark.parametrize(
    ("text", "sources", "known", "expected"),
    [
        ("left_id,right_id,label\n1,2,1", TWO, None, "shop 1 crm 2"),
        ("Label;RTABLE_ID;LTABLE_ID \n1;2;1", TWO, None, "shop 1 crm 2"),
        ("left_id,right_id\n1,2", ["crm"], None, "crm 1 crm 2"),
        ("left_source,left_id,right_source,right_id\nCRM,1,crm,2", TWO, None, "crm 1 crm 2"),
        ("idCrm,idShopBase\n1,2", ["shop2", "crm"], None, "crm 1 shop2 2"),
        ("crm_id,other_id,note\n1,2,x", TWO, None, "crm 1 shop 2"),
        ("tableB_id,tableA_id\n1,2", ["tableA", "tableB"], None, "tableB 1 tableA 2"),
        ("a,b\nc1,s1", TWO, KNOWN, "crm c1 shop s1"),
        ("left_id,right_id\ne1,s1", list(KNOWN), KNOWN, "erp e1 shop s1"),
        ("left_id,right_id\ntypo,c1", TWO, KNOWN, "shop typo crm c1"),
        ("left_id,right_id\n12.0,7", TWO, KNOWN, "shop 12 crm 007"),
        ("left_id,right_id\n s1,8", TWO, KNOWN, "shop s1 crm 8"),
    ],
)
def test_each_id_finds_its_source(read, text, sources, known, expected):
    assert read(text, sources, known).to_numpy().tolist() == [[*expected.split(), True, 2]]


def test_label_words(read):
    words = ["1", "0", "1.0", "0.00E+00", "", "Yes", " no ", "Y", "n", " ", "TRUE", "false"]
    pairs = read("left_id,right_id,label\n" + "".join(f"a,b,{word}\n" for word in words))
    assert pairs["same"].tolist() == [True, False] * 5
    assert pairs["line"].tolist() == [2, 3, 4, 5, 7, 8, 9, 10, 12, 13]


def test_a_sheet_with_no_answers_has_no_pairs(read):
    pairs = read("left_source,left_id,right_source,right_id,label\nshop,1,crm,2,\n", known=KNOWN)
    assert pairs.empty
    assert pairs["same"].dtype == bool


@pytest.mark.parametrize(
    ("text", "sources", "message"),
    [
        ("left_id,right_id,label\n1,2,1\n\n1,3,maybe\n1,4,2", TWO, r"line 4 \(and 1 more\): .* must say yes or no"),
        ("left_id,right_id,label\n1,,1", TWO, "line 2: right_id is blank"),
        ("left_id,right_id,verdict\n1,2,no", TWO, "'verdict' looks like labels"),
        ("left_id,right_id,label\n1,1,0", ["crm"], "line 2: a record cannot differ from itself"),
        ("left_source,left_id,right_source,right_id\nerp,1,crm,2", TWO, "line 2: there is no source 'erp'"),
        ("left_id,right_id\n1,2", list(KNOWN), "Add the columns left_source and right_source"),
        ("name,city,zip\nAnn,Leeds,1", TWO, "needs the columns left_id and right_id"),
    ],
)
def test_refusals(read, text, sources, message):
    with pytest.raises(PipelineError, match=f"labels.csv.*{message}"):
        read(text, sources)


def test_typed_columns(tmp_path):
    frame = pd.DataFrame({"left_id": [1.0, 2.0, 3.0], "right_id": [4, 5, 6], "label": [True, None, False]})
    frame.to_parquet(tmp_path / "labels.parquet")
    assert read_pairs(tmp_path / "labels.parquet", TWO).to_numpy().tolist() == [
        ["shop", "1", "crm", "4", True, 1],
        ["shop", "3", "crm", "6", False, 3],
    ]
