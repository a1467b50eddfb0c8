"""The matching library run from end to end in memory, and messy people to run it on."""

import random
from types import SimpleNamespace

import numpy as np
import pandas as pd

from em_pipeline.candidates.search import find_candidates
from em_pipeline.config.matching import MatchingSettings
from em_pipeline.encoding.encoder import embed
from em_pipeline.records.inference import infer_schema
from em_pipeline.records.table import Records
from em_pipeline.resolving.methods import method_of

SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]


def records_of(**tables):
    """Each table is a list of dicts, or a frame. Ids are "<source><row>" unless there is an `id` column."""
    frames = {}
    for source, rows in tables.items():
        frame = pd.DataFrame(rows).fillna("").astype("str")
        ids = frame.pop("id") if "id" in frame else [f"{source}{row}" for row in range(len(frame))]
        frames[source] = frame.set_axis(pd.Index(ids, dtype="str"))
    return Records(frames)


def labels_of(records, pairs=(), chosen=False):
    """From (id, id, same)."""
    position = {key: at for at, key in enumerate(records.keys["id"])}
    rows = [(*sorted((position[one], position[other])), same, chosen) for one, other, same in pairs]
    types = {"left": np.int64, "right": np.int64, "same": bool, "chosen": bool}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def serialized_of(records, **settings):
    settings = MatchingSettings(**settings)
    return method_of(settings).serialize(records, infer_schema(records, settings))


def resolve(records, pairs=(), chosen=False, **given):
    settings, labels = MatchingSettings(**given), labels_of(records, pairs, chosen)
    serialized = serialized_of(records, **given)
    method = method_of(settings)
    encoder = method.fit_encoder(serialized, labels)
    embeddings = embed(encoder, serialized)
    candidates = find_candidates(serialized, embeddings, labels, method.search)
    scorer, scores = method.fit_scorer(serialized, embeddings, candidates, labels)
    threshold = method.tune_threshold(scores, labels)
    linkage = method.link(serialized, scores, threshold.value, labels)
    ids = records.keys["id"].to_numpy()
    matches = {
        frozenset(pair) for pair in zip(ids[linkage.matches["left"]], ids[linkage.matches["right"]], strict=True)
    }
    entities = {frozenset(members) for _, members in pd.Series(ids).groupby(linkage.groups) if len(members) > 1}
    return SimpleNamespace(**locals())


def f1(found, true):
    return 2 * len(found & true) / (len(found) + len(true))


def people(count, seed=0):
    draw = random.Random(seed)

    def word(syllables):
        return "".join(draw.choices(SYLLABLES, k=syllables)).title()

    given, streets, towns = ([word(length) for _ in range(size)] for length, size in ((2, 300), (3, 2000), (3, 100)))
    return [
        {
            "name": f"{draw.choice(given)} {word(3)}",
            "born": f"{draw.randint(1940, 2005)}-{draw.randint(1, 12):02}-{draw.randint(1, 28):02}",
            "street": f"{draw.randint(1, 200)} {draw.choice(streets)} Road",
            "town": draw.choice(towns),
            "phone": f"07{draw.randrange(10**8):08}",
        }
        for _ in range(count)
    ]


def mistyped(person, seed, errors=2):
    """A copy with a character lost or changed in some values, or the value left blank."""
    draw, copy = random.Random(seed), dict(person)
    for column in draw.sample(sorted(copy), errors):
        value, at = copy[column], draw.randrange(len(copy[column]))
        other = draw.choice("0123456789" if value[at].isdigit() else "abcdefghiklmnoprstu")
        copy[column] = draw.choice([value[:at] + value[at + 1 :], value[:at] + other + value[at + 1 :]] * 2 + [""])
    return copy
