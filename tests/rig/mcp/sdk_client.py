"""sdk_client.py JOB: the official Python client. It takes and prints what sdk-client.mjs does."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(job):
    server = job.get("url")
    if not server:
        program, *args = job["command"]
        server = StdioServerParameters(command=program, args=args, env=dict(os.environ))
    async with Client(server) as client:
        print(json.dumps([tool.name for tool in (await client.list_tools()).tools]))
        for call in job["calls"]:
            result = await client.call_tool(call["name"], call["arguments"])
            print(json.dumps({"isError": result.is_error, "text": result.content[0].text}))


asyncio.run(main(json.loads(sys.argv[1])))
