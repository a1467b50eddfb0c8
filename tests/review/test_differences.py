import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from em_pipeline.explaining.differences import marked_pair

KINDS = st.sampled_from(["name", "code", "date", "phone", None])


def bracketed(one, other, kind, length=100):
    sides = marked_pair(one, other, kind, length)
    return tuple("".join(f"[{text}]" if differs else text for text, differs in side) for side in sides)


@pytest.mark.parametrize(
    ("kind", "one", "other"),
    [
        ("category", "A[+]", "A[-]"),
        ("name", "C[++] primer", "C[#] primer"),
        ("name", "C+[+]", "C+"),
        ("number", "[$]100", "[€]100"),
        ("number", "359.50", "[-]359.50"),
        ("code", "AB-12[+]", "ab 12"),
        ("name", "สม[ศั]กดิ์", "สม[ศิ]กดิ์"),
        ("name", "रा[जे]शकुमार", "रा[जी]शकुमार"),
        ("name", "Coca-Cola [Zero]", "coca cola"),
        ("number", "1[.]500", "1[,]500"),
    ],
)
def test_signs_and_vowel_marks_are_marked_with_their_letters(kind, one, other):
    assert bracketed(*(text.replace("[", "").replace("]", "") for text in (one, other)), kind) == (one, other)


def test_a_difference_past_the_cut_marks_the_ellipsis():
    assert bracketed("one two three", "one two four", "text", length=7) == ("one two[…]", "one two[…]")


@settings(derandomize=True)
@given(st.text("aB1 -+.$\u0e31"), st.text("aB1 -+.$\u0e31"), KINDS)
def test_values_that_differ_always_have_a_mark_and_stay_whole(one, other, kind):
    left, right = marked_pair(one, other, kind, length=1000)
    assert ["".join(piece.text for piece in side) for side in (left, right)] == [one, other]
    assert any(piece.differs for piece in left + right) == (one != other)
