"""Differences that outweigh whatever a household, an office or a series shares.

The prior adapts to the data, so where look-alikes are the rule it would take them for the matches. These differences
hold a pair down whatever the rest of the table looks like. Labels can lift it, and for people so can an identifier.
"""

import numpy as np

from em_pipeline.core.sharding import Columns

_HIGHEST = -1.5  # log-odds
_AGREES = 0.3
_DIFFERS = 0.12  # by more than one letter in a long name
_ANOTHER_NAME = 0.75  # more than garbling or transliteration makes of a name
_A_WORD, _PART_OF_A_WORD = np.log1p(0.9), np.log1p(0.5)  # as the features count words
_WORDS_OF_A_TITLE = np.log1p(12)
_ANOTHER_DAY = 0.3  # of an event: about five days away or more
_ANOTHER_DATE = 0.45  # three digits or more
_ANOTHER_STREET = 0.4
_TIES = ["birth", "date", "email", "phone", "identifier", "code", "organization"]
_A_TIE = 0.15  # agreement but for two slips


def _are_different_people(pairs: Columns) -> np.ndarray:
    is_another_name = (pairs["given_differs"] >= _ANOTHER_NAME) & (pairs["given_both_attested"] > 0)
    is_another_birth = pairs["birth_differs"] >= _ANOTHER_DATE
    share_a_contact = np.any([pairs[f"{name}_agrees"] >= _AGREES for name in ("email", "phone", "street")], axis=0)
    are_siblings = is_another_birth & (pairs["given_differs"] >= _DIFFERS)
    are_namesakes = is_another_birth & ~share_a_contact
    return (is_another_name | are_siblings | are_namesakes) & (pairs["identifier_agrees"] < _AGREES)


def _share_only_a_name(pairs: Columns) -> np.ndarray:
    """Two people at different addresses, with nothing else to tie them."""
    is_named_alike = np.maximum(pairs["given_agrees"], pairs["family_agrees"]) > 0
    are_tied = np.any([pairs[f"{name}_agrees"] >= _A_TIE for name in _TIES], axis=0)
    return is_named_alike & (pairs["street_differs"] >= _ANOTHER_STREET) & ~are_tied


def _are_next_in_a_series(pairs: Columns) -> np.ndarray:
    """As two months' invoices are: the next number, and another date."""
    return (pairs["identifier_is_next"] > 0) & (pairs["date_differs"] >= _ANOTHER_DAY)


def _are_variants(pairs: Columns) -> np.ndarray:
    """The same wording, but for another number, colour or tier on each side: part 2 and part 3."""
    is_swapped = np.maximum(pairs["prose_numbers_unexplained_less"], pairs["prose_qualifiers_unexplained_less"])
    is_otherwise_equal = pairs["prose_letters_unexplained_more"] < _PART_OF_A_WORD
    is_brief = pairs["shorter"] <= _WORDS_OF_A_TITLE  # a list of specifications has numbers that come and go
    is_identified = np.any([pairs[f"{name}_agrees"] >= _AGREES for name in ("identifier", "street", "phone")], axis=0)
    return (is_swapped >= _A_WORD) & is_otherwise_equal & is_brief & ~is_identified


def held_down(log_odds: np.ndarray, pairs: Columns) -> np.ndarray:
    are_different = _are_different_people(pairs) | _share_only_a_name(pairs)
    are_different |= _are_next_in_a_series(pairs) | _are_variants(pairs)
    return np.where(are_different, np.minimum(log_odds, _HIGHEST), log_odds)
