"""The `product` recipe: the colour, shape and texture of a photo's object, from its BTC blocks.

Floats are only added, multiplied, divided and rooted, in a fixed order. IEEE 754 defines those
exactly, so every CPU gives the same bytes. Tables that need more are rounded to integers first.
"""
