"""The recipes of the three papers, and classic BTC beside them."""
