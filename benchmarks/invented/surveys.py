"""Answers to a survey, all of them categories. Common combinations are shared by strangers, and answers change."""

from collections.abc import Iterator

import pandas as pd

from invented.records import Luck, Record, Recorder, recorded


def table(luck: Luck, size: int) -> pd.DataFrame:
    options = [luck.choice([20, 50, 80]), *(luck.choice([2, 2, 3, 5, 8, 20]) for _ in range(luck.randint(5, 12)))]
    # An answer may follow from an earlier one, as a sector does from a job.
    leaders = [luck.randrange(number) if number > 1 and luck.chance(0.4) else None for number in range(len(options))]
    changes = [luck.choice([0.01, 0.03, 0.1, 0.25]) for _ in options]

    def respondent() -> list[int]:
        answers: list[int] = []
        for count, leader in zip(options, leaders, strict=True):
            follows = leader is not None and luck.chance(0.85)
            answers.append(answers[leader] % count if follows else luck.skewed(range(count)))
        return answers

    def respondents() -> Iterator[list[int]]:
        while True:
            yield respondent()

    def wave() -> Recorder:
        def record(answers: list[int], again: bool) -> Record:
            given = [
                new if again and luck.chance(rate) else old
                for old, new, rate in zip(answers, respondent(), changes, strict=True)
            ]
            return {f"q{number}": str(answer) for number, answer in enumerate(given)}

        return record

    return recorded(luck, size, respondents(), wave, linked=0.75, repeats=False)
