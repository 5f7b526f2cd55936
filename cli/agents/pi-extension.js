// A pi extension: reports each prompt and tool call to agent-trace, and passes its notes on to the model.

/** @param {Pi.Call} call */
function toolCall({ toolCallId, toolName, input }) {
  return { tool_use_id: toolCallId, tool_name: toolName, tool_input: { command: input?.command, path: input?.path } };
}

/** @param {Pi.Api} pi */
export default function (pi) {
  pi.on("before_agent_start", async ({ prompt, messageType }) => {
    const content = await report("UserPromptSubmit", { prompt, source: messageType });
    return content ? { message: { customType: "agent-trace", content, display: false } } : undefined;
  });
  pi.on("tool_call", async (event) => {
    await report("PreToolUse", toolCall(event));
  });
  pi.on("tool_result", async (event) => {
    const text = await report("PostToolUse", toolCall(event));
    if (!text) return undefined;
    return { content: [...event.content, { type: "text", text }], structuredContent: event.structuredContent };
  });
}
