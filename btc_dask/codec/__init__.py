"""BTC, EDBTC, ODBTC and BACOBTC: pixels to a stream and back."""
