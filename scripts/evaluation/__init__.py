"""Scores against true masks, and against clicks alone. docs/evaluation.md defines each figure."""

from boxnet.scripts.evaluation.clicks import pool_clicks, score_clicks
from boxnet.scripts.evaluation.figures import Scores
from boxnet.scripts.evaluation.masks import score_pairs
from boxnet.scripts.evaluation.run import evaluate
from boxnet.scripts.evaluation.table import format_table

score = score_pairs  # the name that earlier releases document

__all__ = ["Scores", "evaluate", "format_table", "pool_clicks", "score", "score_clicks", "score_pairs"]
