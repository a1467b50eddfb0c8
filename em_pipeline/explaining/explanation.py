"""Why two records are, or are not, together: the step of the pipeline that decided it, and what each column said."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from em_pipeline.comparisons.comparer import Comparer
from em_pipeline.core.errors import PipelineError
from em_pipeline.core.pairs import ends
from em_pipeline.explaining.columns import ColumnEvidence, column_evidence
from em_pipeline.explaining.differences import shortened
from em_pipeline.explaining.findings import Findings, Key, among
from em_pipeline.explaining.rules import parting_rule, rule_reasons
from em_pipeline.explaining.terms import RIVALS, Term, score_terms
from em_pipeline.store.answers import Answer

_BEYOND_DOUBT = 0.9  # from this score, a match's rivals explain nothing
_LEAST_TELLING = 0.05  # of a term that is blamed for a low score
_DECIMALS = 3
_WIDTH = 100
_LONGEST_PRINTED = 200  # characters of a value


@dataclass(frozen=True)
class Link:
    left: str
    right: str
    because: str


@dataclass(frozen=True)
class Explanation:
    """Printing it gives what `em-pipeline explain` prints."""

    left: str
    right: str
    together: bool  # in one entity
    matched: bool  # in matches.csv
    score: float | None  # None for a pair that was not scored
    summary: str
    reasons: list[str]
    chain: list[Link]  # for records that share an entity without being a match
    columns: list[ColumnEvidence]
    terms: list[Term]  # which add up to the score. A cosine has none, nor have exact copies

    def __str__(self) -> str:
        lines = [self.summary, ""]
        for reason in self.reasons:
            lines += textwrap.wrap(reason, _WIDTH, break_on_hyphens=False, break_long_words=False)
        if self.chain:
            lines += ["", "The chain of links:", *(f"  {x.left} and {x.right}: {x.because}" for x in self.chain)]
        if self.terms:
            lines += ["", "What the score is made of:", *_sum_lines(self.terms)]
        lines += ["", "Column by column:"]
        width = max(len(self.left), len(self.right))
        for column in self.columns:
            lines.append(f"  {column.name}: {column.verdict}")
            for name, value in ((self.left, column.left), (self.right, column.right)):
                lines.append(f"      {name:{width}}  {shortened(value, _LONGEST_PRINTED) or '(blank)'}")
        # A value must not be able to move the terminal's cursor, or pass for a line of the explanation.
        return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)


def _sum_lines(terms: list[Term]) -> Iterator[str]:
    """The running totals are what is rounded, so that the printed figures add up too."""
    totals = np.cumsum([term.value for term in terms]).round(_DECIMALS)
    for term, value in zip(terms, np.diff(totals, prepend=0), strict=True):
        yield f"  {value + 0:+.{_DECIMALS}f}  {term.name}"
    yield f"  ={abs(totals[-1]):.{_DECIMALS}f}"


def _why_low(terms: list[Term]) -> str:
    worst = min(terms, key=lambda term: term.value)
    if worst.value > -_LEAST_TELLING:
        return "Little speaks against them, but what they share is too little to tell them from strangers in this data."
    if worst.name == RIVALS:
        return "What lowers it most is that other records are about as like one of them, or more."
    return f"What lowers it most is the field {worst.name}."


def parse_key(written: str | tuple[str, str]) -> Key:
    if not isinstance(written, str):
        return Key(*map(str, written))
    source, colon, id = written.partition(":")  # a source's name has no colon; an id may
    if not colon:
        raise PipelineError(f"{written!r} does not name a record. Write its source and its id as SOURCE:ID.")
    return Key(source, id)


def link_reason(findings: Findings, left: int, right: int, score: float, labelled: bool) -> str:
    if labelled:
        return "labelled the same"
    if rule := findings.same_if(left, right):
        return rule
    return "exact copies" if _are_copies(findings, left, right) else f"score {score:.3f}"


def _are_copies(findings: Findings, left: int, right: int) -> bool:
    content = findings.serialized.contents
    return bool(content[left] == content[right] != 0)


def _said(label: pd.Series) -> str:
    return "the same" if label["same"] else "different"


def _row(pairs: pd.DataFrame, one: int, other: int) -> pd.Series | None:
    rows = pairs[(pairs["left"] == min(one, other)) & (pairs["right"] == max(one, other))]
    return rows.iloc[-1] if len(rows) else None


class Explainer:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @cached_property
    def _comparer(self) -> Comparer:
        return Comparer(self._findings.serialized)

    def explain(self, one: Key, other: Key, answers: Sequence[Answer]) -> Explanation:
        findings = self._findings
        left, right = findings.position(one), findings.position(other)
        if left == right:
            raise PipelineError(f"{one} is given twice. Name two different records.")
        ours, theirs = findings.entity_ids[[left, right]].tolist()
        together, matched = ours == theirs, _row(findings.matches, left, right) is not None
        if matched:
            summary = f"{one} and {other} match. Both are in entity {ours}."
        elif together:
            summary = f"{one} and {other} are both in entity {ours}, through other records."
        else:
            summary = f"{one} and {other} are not together: they are in entities {ours} and {theirs}."
        scored = _row(findings.scores, *findings.serialized.originals[[left, right]])
        score = float(scored["score"]) if scored is not None and scored["found"] else None
        has_terms = not (findings.scorer.by_cosine or _are_copies(findings, left, right))
        terms = score_terms(findings, left, right, score) if score is not None and has_terms else []
        reasons = [*self._reasons(left, right, score, terms, together), *self._waiting(left, right, answers)]
        chain = self._chain(left, right) if together and not matched else []
        columns = column_evidence(findings, self._comparer, left, right)
        return Explanation(str(one), str(other), together, matched, score, summary, reasons, chain, columns, terms)

    def _reasons(self, left: int, right: int, score: float | None, terms: list[Term], together: bool) -> Iterator[str]:
        findings, threshold = self._findings, self._findings.threshold.value
        label, copies = _row(findings.labels, left, right), _are_copies(findings, left, right)
        if label is not None:
            origin = "An answer in review" if label["chosen"] else "A labels file"
            yield f"{origin} says that they are {_said(label)}, which outranks any score."
            if together and not label["same"]:
                yield 'But a chain of "same" labels joins them, and outranks that. They are listed in conflicts.csv.'
        yield from rule_reasons(findings, left, right)
        if copies:
            yield "They are exact copies: every compared value is the same, letter case aside."
        else:
            for record in (left, right):
                if (original := findings.serialized.originals[record]) != record:
                    yield f"{findings.key(record)} is an exact copy of {findings.key(original)}, and takes its scores."
            if score is None:
                yield self._why_unscored(left, right)
            else:
                what = "Their score, the cosine of their vectors," if findings.scorer.by_cosine else "Their score"
                side = "reaches" if score >= threshold else "is under"
                yield f"{what} is {score:.3f}, which {side} the threshold of {threshold:.3f}."
                if terms and score < threshold and not findings.same_if(left, right):
                    yield _why_low(terms)
        if label is not None or (together and findings.same_if(left, right)):
            return
        would_join = copies or findings.same_if(left, right) or (score is not None and score >= threshold)
        if not together and (parting := parting_rule(findings, left, right)):
            yield parting
        elif not together and would_join:
            yield self._why_kept_apart(left, right)
        in_doubt = not together or (score is not None and score < _BEYOND_DOUBT)
        if in_doubt and not findings.scorer.by_cosine:  # a cosine owes nothing to rivals
            yield from self._rivals(left, right, score or 0)
            yield from self._rivals(right, left, score or 0)

    def _why_unscored(self, left: int, right: int) -> str:
        findings, serialized = self._findings, self._findings.serialized
        if {findings.key(left).source, findings.key(right).source} == {findings.settings.reference}:
            return "They were never a candidate pair: both are in the reference."
        if not serialized.compared[*serialized.source_numbers[[left, right]]]:
            return (
                f"They were never a candidate pair: records of {findings.key(left).source} are compared only with "
                "other sources. `matching.deduplicate` in pipeline.yaml changes that."
            )
        for record in (left, right):
            if serialized.contents[record] == 0:
                return f"They were never a candidate pair: {findings.key(record)} holds nothing to tell it by."
        if findings.was_found(*serialized.originals[[left, right]]):
            return (
                "They were a candidate pair, but the first, quick screen dropped it: as wholes they are too little "
                "alike, beside their other candidates, to be scored column by column."
            )
        if findings.scorer.by_cosine:
            return "They were never a candidate pair: the search did not find their vectors close enough."
        return "They were never a candidate pair: neither is among the records most like the other."

    def _why_kept_apart(self, left: int, right: int) -> str:
        findings = self._findings
        ours, theirs = (findings.groups == findings.groups[record] for record in (left, right))
        one, other = ends(different := among(findings.labels[~findings.labels["same"]], ours | theirs))
        for first, second in zip(*ends(different[ours[one] != ours[other]]), strict=True):
            return (
                f"They are kept apart because their entities hold {findings.key(first)} and {findings.key(second)}, "
                "which are labelled different."
            )
        return (
            f"Clustering kept them apart: their entities, of {ours.sum():,} and {theirs.sum():,} records, join only if "
            "the pairs between them reach the threshold on average, and they do not."
        )

    def _rivals(self, record: int, partner: int, score: float) -> Iterator[str]:
        """The record's best match in its partner's source, if that is better than this pair."""
        findings, numbers = self._findings, self._findings.serialized.source_numbers
        own = findings.matches[(findings.matches["left"] == record) | (findings.matches["right"] == record)]
        others = np.add(*ends(own)) - record
        scores = own["score"].to_numpy() * (numbers[others] == numbers[partner])
        if scores.max(initial=0) > score:
            rival = others[scores.argmax()]
            because = self._link(record, rival, scores.max()).because
            yield f"{findings.key(record)} has a better match in {findings.key(rival)} ({because})."

    def _waiting(self, left: int, right: int, answers: Sequence[Answer]) -> Iterator[str]:
        findings = self._findings
        used, coming = (
            _row(x, left, right) for x in (findings.labels, findings.labels_with(findings.answered(answers)))
        )
        if coming is not None and (used is None or used["same"] != coming["same"]):
            yield f"An answer given since the last run says that they are {_said(coming)}. The next run will obey it."

    def _chain(self, left: int, right: int) -> list[Link]:
        """The path that is likeliest to be right throughout, and the shortest of equals."""
        import networkx

        findings = self._findings
        inside = among(findings.matches, findings.groups == findings.groups[left])
        graph = networkx.Graph()
        # Copies follow their original even where no match says so.
        members = np.flatnonzero(findings.groups == findings.groups[left])
        copies = zip(members.tolist(), findings.serialized.originals[members].tolist(), strict=True)
        graph.add_edges_from(copies, score=1.0)
        graph.add_weighted_edges_from(inside[["left", "right", "score"]].itertuples(index=False), weight="score")
        try:
            path = networkx.shortest_path(graph, left, right, lambda _, __, link: 1e-3 - np.log(link["score"] + 1e-9))
        except networkx.NetworkXNoPath:
            return []
        return [self._link(one, other, graph.edges[one, other]["score"]) for one, other in pairwise(path)]

    def _link(self, one: int, other: int, score: float) -> Link:
        findings = self._findings
        label = _row(findings.labels, one, other)
        because = link_reason(findings, one, other, score, labelled=label is not None and label["same"])
        return Link(str(findings.key(one)), str(findings.key(other)), because)
