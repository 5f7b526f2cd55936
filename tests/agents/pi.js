#!/usr/bin/env node
// Stands in for pi-coding-agent: loads the extension given with -e, and runs each other argument with its shell tool.

const { spawnSync } = require("node:child_process");
const { readFileSync } = require("node:fs");

async function main(words) {
  const handlers = {};
  if (words[0] === "-e") {
    const source = readFileSync(words.splice(0, 2)[1], "base64");
    const extension = await import(`data:text/javascript;base64,${source}`);
    extension.default({ on: (event, handler) => Object.assign(handlers, { [event]: handler }) });
  }
  for (const [number, command] of words.entries()) {
    const call = { toolCallId: `call_${number}`, toolName: "bash", input: { command } };
    if (await handlers.tool_call?.(call)) throw new Error("the extension would block the tool");
    const { status, stderr } = spawnSync("sh", ["-c", command], { encoding: "utf8" });
    const content = [{ type: "text", text: stderr }];
    const [result, note] = (await handlers.tool_result?.({ ...call, content }))?.content ?? content;
    if (result !== content[0]) throw new Error("the tool's own result was lost");
    console.log(JSON.stringify({ status, note: note?.text ?? "" }));
  }
}

main(process.argv.slice(2));
