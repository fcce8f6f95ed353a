"""The `verify` command."""

from __future__ import annotations

from typing import Any

import click

from gpumend.cli.measurement import measured, measuring_options
from gpumend.model.results import (
    OPERATORS,
)


@click.command(short_help="Check that the GPU computes the right numbers.")
@measuring_options
@click.option(
    "--only",
    type=click.Choice(OPERATORS),
    metavar="OPERATOR",
    multiple=True,
    help="Such as matmul.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**32), default=0, metavar="N", help="Of the inputs."
)
@click.option("-v", "--verbose", is_flag=True, help="Show each result's error.")
def verify(only: tuple[str, ...], seed: int, verbose: bool, **shared: Any) -> int:
    """Run each operator forward and backward against a reference, and train two small models.

    \b
    Examples:
      gpumend verify
      gpumend verify --device 1 --only attention -v
    """
    from gpumend.measure.verify import verify

    return measured(lambda choice, _: verify(choice, seed, only), shared, verbose=verbose)
