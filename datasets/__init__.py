"""Annotated images as training data: the cases, the plan, the split, planes, the cache and the samplers."""
