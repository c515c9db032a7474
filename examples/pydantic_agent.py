"""Gives the task on the command line to an agent of Pydantic AI."""

import asyncio
import os
import sys

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.mcp import MCPToolset


async def ask(question: str, *_: object) -> dict[str, bool]:
    answer = await asyncio.to_thread(input, f"{question}\nApprove? [y/N] ")
    return {"approve": answer == "y"}


async def main() -> None:
    toolset = MCPToolset(
        StdioTransport("toolbound", ["serve"], env=dict(os.environ)),
        tool_error_behavior="failed",
        include_instructions=True,
        elicitation_handler=ask,
        init_timeout=60,
    )
    async with Agent("openai:gpt-5.6-luna", toolsets=[toolset]) as agent:
        result = await agent.run(sys.argv[1], usage_limits=UsageLimits(request_limit=200))
        print(result.output)


asyncio.run(main())
