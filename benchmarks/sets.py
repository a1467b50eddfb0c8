"""The public data sets, and which of them are left out of the prior together."""

# Sets that share records or their vocabulary are in one fold.
FOLDS = [
    ["abt_buy", "dblp_acm", "dblp_scholar", "chicago_sites", "sample"],
    ["amazon_google", "febrl3", "febrl4", "people_20k", "cora"],
    ["walmart_amazon", "music_20k", "fodors_zagat", "historical_50k", "imdb_tmdb"],
]
