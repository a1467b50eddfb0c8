"""The pairs of texts that an encoder is tuned on, under the default method.

Half of the labelled pairs are examples. The other half stay unseen, so that the scorer can learn how much a cosine is
worth on pairs that are new to the encoder. The data itself gives the rest: two damaged views of one record.
"""

import numpy as np
import pandas as pd

from em_pipeline.core.pairs import Pairs
from em_pipeline.records.serialized import Serialized

_WORD_LOST = 0.3
_WORD_MISTYPED = 0.1


def seen_by_encoder(serialized: Serialized, pairs: Pairs) -> np.ndarray:
    """Whether a pair, if labelled, is an example. It follows the record's content, so it outlasts renumbering."""
    return serialized.contents[np.asarray(pairs["left"], np.int64)] >> 40 & 1 == 0


def labelled_examples(serialized: Serialized, labels: pd.DataFrame) -> pd.DataFrame:
    texts = serialized.texts.array
    left, right = (texts.take(labels[end].to_numpy(np.int64)) for end in ("left", "right"))
    return pd.DataFrame({"left": left, "right": right, "same": labels["same"].to_numpy(bool)})


def _damaged(text: str, random: np.random.Generator) -> str:
    words = text.split()
    view = []
    for word, luck in zip(words, random.random(len(words)).tolist(), strict=True):
        if luck < _WORD_MISTYPED and len(word) > 3:
            at = int(luck / _WORD_MISTYPED * len(word))
            view.append(word[:at] + word[at + 1 :])
        elif luck < 1 - _WORD_LOST:
            view.append(word)
    return " ".join(view) or text


def own_examples(serialized: Serialized, count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    texts = serialized.texts.iloc[random.permutation(len(serialized))[:count]].drop_duplicates().tolist()
    left, right = ([_damaged(text, random) for text in texts] for _ in range(2))
    return pd.DataFrame({"left": left, "right": right, "same": True})
