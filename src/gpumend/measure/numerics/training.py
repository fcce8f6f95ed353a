"""Two small tasks. The device computes the gradients; the data and the score are computed here."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gpumend.measure.numerics import references
from gpumend.measure.numerics.judge import Judgement
from gpumend.measure.numerics.references import Array

# Given a batch and a count of steps, it gives the parameters after them.
Train = Callable[[list[Array], int], list[Array]]
_GOOD, _BAD = 0.9, 0.7
_SIDE, _STROKE = 12, 7
_DIRECTIONS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
_MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]) / 8
_EPISODE = 8


class Task(NamedTuple):
    model: str
    rate: float
    start: Callable[[Generator], list[Array]]
    score: Callable[[list[Array], Train, Generator], float]
    measure: str


def _strokes(random: Generator, count: int) -> tuple[Array, Array]:
    """Noisy pictures of a stroke in one of four directions."""
    labels = random.integers(0, 4, count)
    images = random.normal(0, 0.25, (count, 1, _SIDE, _SIDE))
    centres = random.integers(_STROKE // 2, _SIDE - _STROKE // 2, (count, 2))
    for along in range(-(_STROKE // 2), _STROKE // 2 + 1):
        rows, columns = (centres + along * _DIRECTIONS[labels]).T
        images[np.arange(count), 0, rows, columns] += 3
    return images, np.eye(4)[labels]


def _cnn_start(random: Generator) -> list[Array]:
    shapes = {(8, 1, 3, 3): 0.5, (16, 8, 3, 3): 0.17, (16, 4): 0.25, (4,): 0}
    return [random.normal(0, spread, shape) for shape, spread in shapes.items()]


def _cnn_score(parameters: list[Array], train: Train, random: Generator) -> float:
    for _ in range(50):
        parameters = train(list(_strokes(random, 32)), 2)
    x, labels = _strokes(random, 256)
    for filters in parameters[:-2]:
        x = np.maximum(references.convolution(x, filters)[0], 0)
    logits = x.mean((2, 3)) @ parameters[-2] + parameters[-1]
    return (
        float((logits.argmax(1) == labels.argmax(1)).mean())
        if np.isfinite(logits).all()
        else np.nan
    )


def _ppo_start(random: Generator) -> list[Array]:
    shapes = {(2, 32): 1, (32,): 0.3, (32, 4): 0.01, (32, 1): 0.01}
    return [random.normal(0, spread, shape) for shape, spread in shapes.items()]


def _policy(parameters: list[Array], states: Array) -> tuple[Array, Array]:
    inner, bias, actor, critic = parameters
    hidden = np.tanh(states @ inner + bias)
    return references.softmax(hidden @ actor)[0], (hidden @ critic)[:, 0]


def _move(states: Array, actions: Array) -> tuple[Array, Array]:
    """A walk towards the origin: a step earns 1 if it gets nearer, and -1 if it gets further."""
    after = states + _MOVES[actions.astype(int)]
    return after, 8 * (np.abs(states).sum(1) - np.abs(after).sum(1))


def _places(random: Generator, count: int) -> Array:
    return np.copysign(random.uniform(0.7, 1.5, (count, 2)), random.normal(0, 1, (count, 2)))


def _ppo_score(parameters: list[Array], train: Train, random: Generator) -> float:
    for _ in range(12):
        states, rollout = _places(random, 64), []
        for _ in range(_EPISODE):
            chances, values = _policy(parameters, states)
            actions = (chances.cumsum(1)[:, :3] < random.random((len(states), 1))).sum(1)
            after, rewards = _move(states, actions)
            returns = rewards + 0.5 * _policy(parameters, after)[1]
            taken = np.eye(4)[actions]
            rollout.append(
                (states, taken, np.log((chances * taken).sum(1)), returns - values, returns)
            )
            states = after
        parameters = train([np.concatenate(part) for part in zip(*rollout, strict=True)], 4)
    states, earned = _places(random, 256), 0.0
    for _ in range(_EPISODE):
        states, rewards = _move(states, _policy(parameters, states)[0].argmax(1))
        earned += rewards.mean() / _EPISODE
    return earned if all(np.isfinite(part).all() for part in parameters) else np.nan


TASKS = {
    "cnn-training": Task("cnn", 0.05, _cnn_start, _cnn_score, "of unseen pictures are told apart"),
    "ppo-training": Task("ppo", 0.05, _ppo_start, _ppo_score, "of the best reward is earned"),
}


def judge_training(
    task: Task, parameters: list[Array], train: Train, random: Generator
) -> Judgement:
    with np.errstate(all="ignore"):
        score = task.score(parameters, train, random)
    if np.isnan(score):
        return Judgement("wrong", detail="the parameters became NaN or infinite")
    detail = f"{score:.0%} {task.measure}"
    if score >= _GOOD:
        return Judgement("right", detail=detail)
    return Judgement(
        "wrong" if score < _BAD else "inconclusive",
        detail=f"only {detail}, where {_GOOD:.0%} is sound",
    )
