"""Runs each tool that is named on the command line as a job, with the MCP Python SDK."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.client import ClientRequestContext
from mcp.types import ElicitRequestParams, ElicitResult


async def ask(context: ClientRequestContext, params: ElicitRequestParams) -> ElicitResult:
    answer = await asyncio.to_thread(input, f"{params.message}\nApprove? [y/N] ")
    return ElicitResult(action="accept", content={"approve": answer == "y"})


async def main() -> None:
    server = StdioServerParameters(command="toolbound", args=["serve"], env=dict(os.environ))
    async with Client(server, elicitation_callback=ask) as client:
        for tool in sys.argv[1:]:
            result = (await client.call_tool(tool, {"_async": True})).structured_content
            while result["ok"] is None:
                query = {"job_id": result["job_id"], "wait": 10}
                result = (await client.call_tool("job_status", query)).structured_content
            print(tool, "succeeded" if result["ok"] else "failed")
            print(result["error"]["message"] if "error" in result else result["output"])


asyncio.run(main())
