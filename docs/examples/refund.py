#!/usr/bin/env python3
"""refund.py ORDER CENTS: a function that runs only once a person or a rule has allowed that call."""

import functools
import inspect
import json
import subprocess
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class NotAllowedError(Exception):
    """The call was denied, or nobody answered. The message says which, in words that a model can act on."""


def countersigned(server: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Asks before each call. Rules know the function as the tool of its name, on `server`."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
            call = inspect.signature(function).bind(*args, **kwargs)
            call.apply_defaults()
            asked = subprocess.run(
                ["countersign", "ask", "--server", server, "--tool", function.__name__, "--args-file", "-"],
                input=json.dumps(call.arguments),
                capture_output=True,
                encoding="utf-8",
                check=False,
            )
            if asked.returncode != 0:
                raise NotAllowedError(asked.stderr.strip())
            return function(*args, **kwargs)

        return guarded

    return decorate


@countersigned("shop")
def refund(order: str, cents: int, note: str = "") -> None:
    with open("refunds.jsonl", "a", encoding="utf-8") as ledger:
        print(json.dumps({"order": order, "cents": cents, "note": note}), file=ledger)


if __name__ == "__main__":
    try:
        refund(sys.argv[1], int(sys.argv[2]))
    except NotAllowedError as refusal:
        sys.exit(str(refusal))
