"""Masks of whole slides, made a tile at a time."""
