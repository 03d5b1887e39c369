"""Tables as people save them, and the types of their columns."""
