"""Makes one tool call over Streamable HTTP with the official Python SDK, and prints the result as JSON.

BEARER=TOKEN python python_client.py URL REVISION TOOL ARGUMENTS-JSON
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from support.client import STATELESS
from support.process import PATIENCE


async def main(url: str, revision: str, tool: str, arguments: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['BEARER']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=PATIENCE) as http,
        Client(
            streamable_http_client(url, http_client=http), mode="auto" if revision == STATELESS else "legacy"
        ) as client,
    ):
        assert client.protocol_version == revision
        result = await client.call_tool(tool, json.loads(arguments))
    print(result.model_dump_json(by_alias=True, exclude_unset=True))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
