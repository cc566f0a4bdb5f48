"""The store, which holds all the state of every sweep."""
