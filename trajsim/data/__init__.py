"""Reading, importing, cleaning, fetching and caching recorded tracks."""
