// An opencode plugin: reports each prompt and tool call to agent-trace, and passes its notes on to the model.

/**
 * @param {Opencode.Call} call
 * @param {Opencode.Args | undefined} args
 */
function toolCall({ callID, tool }, args) {
  const tool_input = { command: args?.command ?? args?.patchText, path: args?.filePath ?? args?.path };
  return { tool_use_id: callID, tool_name: tool, tool_input };
}

/** @returns {Promise<Opencode.Hooks>} */
export const AgentTrace = async () => {
  /** @type {Set<string>} */
  const subagents = new Set();
  /** @type {Set<string>} */
  const running = new Set();
  // A tool that throws has no result to add a note to, so the note goes with the next request.
  /** @type {Promise<string | undefined>[]} */
  const notesOnFailures = [];
  return {
    event: async ({ event }) => {
      const { info, part } = event.properties ?? {};
      if (event.type === "session.created" && info?.parentID) subagents.add(info.id);
      if (part?.type === "tool" && part.state?.status === "error" && running.delete(part.callID)) {
        notesOnFailures.push(report("PostToolUse", toolCall(part, part.state.input)));
      }
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (subagents.has(sessionID)) return;
      const typed = parts.filter((part) => part.type === "text").filter((part) => !part.synthetic);
      if (typed.length === 0) return;
      const text = await report("UserPromptSubmit", { prompt: typed.map((part) => part.text).join("\n") });
      if (!text) return;
      const id = `prt_${message.id}_agent_trace`;
      parts.push({ id, messageID: message.id, sessionID, type: "text", text, synthetic: true });
    },
    "tool.execute.before": async (input, { args }) => {
      running.add(input.callID);
      await report("PreToolUse", toolCall(input, args));
    },
    "tool.execute.after": async (input, output) => {
      running.delete(input.callID);
      const note = await report("PostToolUse", toolCall(input, input.args));
      if (note && typeof output?.output === "string") output.output += `\n\n${note}`;
    },
    "experimental.chat.system.transform": async (_input, { system }) => {
      system.push(...(await Promise.all(notesOnFailures.splice(0))).flatMap((note) => note || []));
    },
  };
};
