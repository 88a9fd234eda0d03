"""The papers' experiments."""

from agelens_train.evaluation.papers import cumulative, joint, larr, progression, ranking

EXPERIMENTS = {
    "larr": larr.run,
    "joint": joint.run,
    "cumulative": cumulative.run,
    "ranking": ranking.run,
    "progression": progression.run,
}
FIGURES = {"larr": ["larr-errors", "larr-manifolds"]}  # the others draw one, named for the paper
