#!/usr/bin/env python3
"""preflight-provider.py LIST: a preflight provider that looks a server's origin up in a file.

Each line of LIST is an origin, then `clear` or `adverse`, then perhaps a reason:

    https://mcp.example.com clear
    https://old.example.com adverse the domain changed hands
"""

import json
import sys
from pathlib import Path
from urllib.parse import urlsplit

url = urlsplit(json.load(sys.stdin)["url"])
answer: dict[str, str | int] = {"evidence": "unknown"}
for line in Path(sys.argv[1]).read_text(encoding="utf-8-sig").splitlines():
    match line.split():
        case [origin, evidence, *reason] if origin == f"{url.scheme}://{url.netloc}":
            answer = {"evidence": evidence, "reason": " ".join(reason), "ttl_seconds": 300}
print(json.dumps(answer))
