"""Gives the task on the command line to an agent of LangChain."""

import asyncio
import os
import sys

from fastmcp.client import Client
from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter


async def ask(question: str, *_: object) -> dict[str, bool]:
    answer = await asyncio.to_thread(input, f"{question}\nApprove? [y/N] ")
    return {"approve": answer == "y"}


async def main() -> None:
    server = StdioTransport("toolbound", ["serve"], env=dict(os.environ))
    async with Client(server, elicitation_handler=ask) as client:
        tools = await MCPAdapter(client).list_tools()
        agent = create_agent("openai:gpt-5.6-luna", tools, system_prompt=client.instructions)
        result = await agent.ainvoke({"messages": [{"role": "user", "content": sys.argv[1]}]})
        print(result["messages"][-1].text)


asyncio.run(main())
