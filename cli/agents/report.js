// The part that the plugins for pi and opencode share. agent-trace writes it out with `hook` defined above.
// It never throws, as the agent would then block the tool.

import { execFile } from "node:child_process";

/**
 * Passes an event to the hook.
 * @param {string} name
 * @param {object} fields
 * @returns {Promise<string | undefined>} The note for the model, if there is one.
 */
// biome-ignore lint/correctness/noUnusedVariables: the plugin that follows calls it.
function report(name, fields) {
  return new Promise((resolve) => {
    const [program, ...args] = hook.argv;
    const child = execFile(program, args, { timeout: hook.seconds * 1000 }, (_error, output) => resolve(output));
    child.stdin?.on("error", () => {}).end(JSON.stringify({ hook_event_name: name, ...fields }));
  })
    .then((output) => JSON.parse(output).hookSpecificOutput.additionalContext)
    .catch(() => undefined);
}
