"""The public data sets, and which of them are left out of the prior together."""

_NAME_JOINS = """
amphibian artwork basketballteam christianbishop country drug enzyme footballleagueseason galaxy governmentagency
hospital magazine monarch museum naturalevent noble race reptile shoppingmall soccerleague song sportsleague
televisionstation tournament venue
"""
NAME_JOINS = [f"names_{kind}" for kind in _NAME_JOINS.split()]
# Siblings are in one fold: sets whose records have one origin, or come from one generator.
FOLDS = [
    [
        "abt_buy",
        "dblp_acm",
        "dblp_scholar",
        "rldata",
        "affiliations",
        "mexico_tariffs",
        "hoover_companies",
        "union_army",
        *NAME_JOINS[::2],
    ],
    [
        "amazon_google",
        "febrl3",
        "febrl4",
        "cora",
        "ferc_eia_utilities",
        "ferc_eia_plants",
        "web_addresses",
        "alaska_notebooks",
        "sigmod_notebooks2",
    ],
    [
        "walmart_amazon",
        "music_20k",
        "fodors_zagat",
        "restaurants",
        "chicago_sites",
        "patstat",
        "synth_census",
        "cddb",
        "ror_springer",
        *NAME_JOINS[1::2],
    ],
    [
        "historical_50k",
        "transactions",
        "imdb_tmdb",
        "footballers",
        "wdc_computers",
        "books",
        "nyc_nonprofits",
        "italy_shiw",
        "airports",
    ],
]
WIDER = [
    *("rldata", "synth_census", "footballers", "italy_shiw", "affiliations", "ferc_eia_utilities", "ror_springer"),
    *("ferc_eia_plants", "restaurants", "web_addresses", "wdc_computers", "alaska_notebooks", "mexico_tariffs"),
    *("books", "transactions"),
]
# Wider sets too, drawn by lot and not looked at while the features were developed.
SET_ASIDE = ["union_army", "cddb", "sigmod_notebooks2", "patstat", "airports"]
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
    return next((f"fold{number}" for number, fold in enumerate(FOLDS) if name in fold), "fold0")
