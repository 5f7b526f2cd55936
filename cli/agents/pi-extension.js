// A pi extension: reports each tool call to agent-trace, and adds what was refused to the call's result.
// agent-trace writes it out with `hook` defined above. It never throws, as pi would then block the tool.

import { execFile } from "node:child_process";

// Resolves to the note for the model, if there is one.
function report(name, event) {
  return new Promise((resolve) => {
    const { command, path } = event.input ?? {};
    const payload = JSON.stringify({
      hook_event_name: name,
      tool_use_id: event.toolCallId,
      tool_name: event.toolName,
      tool_input: { command, path },
    });
    const [program, ...args] = hook.argv;
    const child = execFile(program, args, { timeout: hook.seconds * 1000 }, (_error, output) => resolve(output));
    child.stdin.on("error", () => {}).end(payload);
  })
    .then((output) => JSON.parse(output).hookSpecificOutput.additionalContext)
    .catch(() => undefined);
}

export default function (pi) {
  pi.on("tool_call", async (event) => {
    await report("PreToolUse", event);
  });
  pi.on("tool_result", async (event) => {
    const text = await report("PostToolUse", event);
    if (!text) return undefined;
    return { content: [...event.content, { type: "text", text }], structuredContent: event.structuredContent };
  });
}
