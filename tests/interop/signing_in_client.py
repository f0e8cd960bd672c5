"""Makes one tool call with the official Python SDK, which is given no token and must find out how to get one.

python signing_in_client.py URL REVISION LOGIN TOOL ARGUMENTS-JSON
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from support.client import STATELESS
from support.process import PATIENCE
from support.provider import log_in


async def main(url: str, revision: str, login: str, tool: str, arguments: str) -> None:
    async with asyncio.TaskGroup() as person:

        async def open_url(page: str) -> None:
            person.create_task(asyncio.to_thread(log_in, page, login))

        mode = "auto" if revision == STATELESS else "legacy"
        async with (
            httpx2.AsyncClient(auth=BrowserAuth("sint-interop", open_url=open_url), timeout=PATIENCE) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            assert client.protocol_version == revision
            result = await client.call_tool(tool, json.loads(arguments))
    print(result.model_dump_json(by_alias=True, exclude_unset=True))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
