#!/usr/bin/env python3
"""log_approvals.py FILE: a command for `countersign notify set`. It adds one line to FILE for each event."""

import json
import sys


def line_for(event: dict[str, object]) -> str:
    return f"{event['at']}  {event['outcome'] or 'waiting'}  {event['summary']}"


if __name__ == "__main__":
    with open(sys.argv[1], "a", encoding="utf-8") as log:
        print(line_for(json.load(sys.stdin.buffer)), file=log)
