"""The public data sets, and which of them are left out of the prior together."""

# Sets that share records are in one fold.
FOLDS = [
    ["abt_buy", "dblp_acm", "dblp_scholar", "people_20k"],
    ["amazon_google", "febrl3", "febrl4", "cora"],
    ["walmart_amazon", "music_20k", "fodors_zagat", "chicago_sites"],
    ["historical_50k", "imdb_tmdb", "sample"],
]
