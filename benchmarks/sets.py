"""The public data sets, and which of them are left out of the prior together."""

# Sets that share records are in one fold.
FOLDS = [
    ["abt_buy", "dblp_acm", "dblp_scholar"],
    ["amazon_google", "febrl3", "febrl4", "cora"],
    ["walmart_amazon", "music_20k", "fodors_zagat", "chicago_sites"],
    ["historical_50k", "sample", "imdb_tmdb"],
]

LABELLED = [
    *(
        "abt_buy",
        "amazon_google",
        "beer",
        "dblp_acm",
        "dblp_scholar",
        "fodors_zagat",
        "itunes_amazon",
        "walmart_amazon",
    ),
    *("dirty_dblp_acm", "dirty_dblp_scholar", "dirty_itunes_amazon", "dirty_walmart_amazon"),
]
WHOLE_TABLE = [
    *("abt_buy", "amazon_google", "dblp_acm", "dblp_scholar", "walmart_amazon", "imdb_tmdb"),
    *("febrl4", "febrl3", "historical_50k", "cora", "chicago_sites", "music_20k"),
]
_DERIVED_FROM = {"music_116k": "music_20k"}


def fold_without(name: str) -> str:
    """The folder of train_prior.py's output whose networks never saw this set."""
    name = _DERIVED_FROM.get(name, name.removeprefix("dirty_"))
    return next((f"fold{number}" for number, fold in enumerate(FOLDS) if name in fold), "all")
