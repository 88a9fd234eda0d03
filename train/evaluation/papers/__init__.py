"""The papers' experiments."""

from train.evaluation.papers import cumulative, joint, larr, progression, ranking

EXPERIMENTS = {
    "larr": larr.run,
    "joint": joint.run,
    "cumulative": cumulative.run,
    "ranking": ranking.run,
    "progression": progression.run,
}
