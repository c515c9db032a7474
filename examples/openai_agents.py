"""Gives the task on the command line to an agent of the OpenAI Agents SDK."""

import asyncio
import os
import sys

from agents import Agent, Runner
from agents.mcp import MCPServerStdio


async def main() -> None:
    async with MCPServerStdio(
        {"command": "toolbound", "args": ["serve"], "env": dict(os.environ)},
        client_session_timeout_seconds=60,
    ) as server:
        assert server.session is not None
        agent = Agent(name="Coder", instructions=server.session.instructions, mcp_servers=[server])
        result = await Runner.run(agent, sys.argv[1], max_turns=200)
        print(result.final_output)


asyncio.run(main())
