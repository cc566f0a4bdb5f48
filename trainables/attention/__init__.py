"""Attention modules. `search_spaces.variants` names the built-in ones."""
