// Runs each tool that is named on the command line as a job, with the MCP TypeScript SDK.

import { createInterface } from "node:readline/promises";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

interface Result {
  ok: boolean | null;
  output: string;
  error?: { message: string };
  job_id?: string;
}

const client = new Client({ name: "example", version: "1" }, { capabilities: { elicitation: {} } });
client.setRequestHandler("elicitation/create", async (form) => {
  const terminal = createInterface(process.stdin, process.stdout);
  const answer = await terminal.question(`${form.params.message}\nApprove? [y/N] `);
  terminal.close();
  return { action: "accept", content: { approve: answer === "y" } };
});

async function call(name: string, values: Record<string, unknown>): Promise<Result> {
  return (await client.callTool({ name, arguments: values })).structuredContent as Result;
}

const env = process.env as Record<string, string>;
await client.connect(new StdioClientTransport({ command: "toolbound", args: ["serve"], env }));
try {
  for (const tool of process.argv.slice(2)) {
    let result = await call(tool, { _async: true });
    while (result.ok === null) {
      result = await call("job_status", { job_id: result.job_id, wait: 10 });
    }
    console.log(tool, result.ok ? "succeeded" : "failed");
    console.log(result.error?.message ?? result.output);
  }
} finally {
  await client.close();
}
