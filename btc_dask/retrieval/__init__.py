"""Search, evaluation and weight tuning, as maps over blocks of rows."""
