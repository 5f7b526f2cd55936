// An editor that offers its files and its terminal, and starts the agent in the home directory. Over four turns, the
// agent's edit must be made inside the run, and a no, a cancellation and a yes must each have its effect.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname } from "node:path";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { MODEL_URL, startModel } from "./model.js";

/**
 * @typedef {import("./model.js").Call} Call
 * @typedef {object} Agent
 * @property {string[]} argv
 * @property {Record<string, string>} env
 * @property {[string, object]} settings A file in the home directory, and its content.
 * @property {(command: string) => Call} shell
 * @property {(file: string, content: string) => Call} write
 */

/** @type {Record<string, Agent>} */
const AGENTS = {
  gemini: {
    argv: ["gemini", "--acp", "-m", "gemini-2.5-flash"],
    env: { GOOGLE_GEMINI_BASE_URL: MODEL_URL, GEMINI_API_KEY: "dummy", GEMINI_CLI_TRUST_WORKSPACE: "true" },
    settings: [
      ".gemini/settings.json",
      {
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
        // Gemini can leave this timer running after a command, and then exits five minutes late.
        tools: { shell: { inactivityTimeout: 0 } },
      },
    ],
    shell: (command) => ({ name: "run_shell_command", input: { command } }),
    write: (file_path, content) => ({ name: "write_file", input: { file_path, content } }),
  },
  opencode: {
    argv: ["opencode", "acp"],
    env: { OPENCODE_DISABLE_MODELS_FETCH: "1", OPENCODE_DISABLE_DEFAULT_PLUGINS: "1", npm_config_offline: "true" },
    settings: [
      ".config/opencode/opencode.json",
      {
        autoupdate: false,
        permission: { edit: "ask", external_directory: "allow" },
        model: "scripted/m",
        provider: {
          scripted: {
            npm: "@ai-sdk/anthropic",
            options: { baseURL: `${MODEL_URL}/v1`, apiKey: "dummy" },
            models: { m: {} },
          },
        },
      },
    ],
    shell: (command) => ({ name: "bash", input: { command, description: "A step" } }),
    write: (filePath, content) => ({ name: "write", input: { filePath, content } }),
  },
};

const agent = AGENTS[process.argv[2]];
assert(agent, `name one of these agents: ${Object.keys(AGENTS)}`);
const project = `${homedir()}/app`;
const [inside, outside] = [`${project}/new.txt`, `${homedir()}/other/notes`];
for (const [file, content] of [
  [`${project}/README`, "an app\n"],
  [outside, "mine\n"],
  [`${homedir()}/${agent.settings[0]}`, JSON.stringify(agent.settings[1])],
]) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content);
}
execFileSync("git", ["init", "-qb", "main", project]);

/** @type {Call[]} */
const calls = [];
await startModel(calls);
const front = spawn("agent-trace", ["--acp", "--", ...agent.argv], {
  cwd: homedir(),
  env: { ...process.env, ...agent.env },
  stdio: ["pipe", "pipe", "inherit"],
});
const exited = once(front, "exit");

/** @type {string[]} */
const askedOfEditor = [];
/** @type {string[]} */
const questions = [];
/** @type {acp.PermissionOptionKind | "cancel"} */
let answer = "reject_once";
const { client, agent: methods } = acp.methods;

const editor = acp
  .client({ name: "editor" })
  .onNotification(client.session.update, () => {})
  .onRequest(client.fs.writeTextFile, ({ params }) => {
    askedOfEditor.push(params.path);
    return {};
  })
  .onRequest(client.session.requestPermission, async ({ params, agent: peer }) => {
    const title = params.toolCall.title ?? "";
    // The agent's own requests for permission all get a yes.
    const isOurs = title.startsWith("agent-trace asks");
    if (isOurs) questions.push(title);
    const option = params.options.find(({ kind }) => kind === (isOurs ? answer : "allow_once"));
    if (option) return { outcome: { outcome: "selected", optionId: option.optionId } };
    await peer.notify(methods.session.cancel, { sessionId: params.sessionId });
    return { outcome: { outcome: "cancelled" } };
  });

const prompts = ["Write a file", "Delete my notes", "Try again", "Do delete them"];
await editor.connectWith(acp.ndJsonStream(Writable.toWeb(front.stdin), Readable.toWeb(front.stdout)), async (peer) => {
  const clientCapabilities = { fs: { readTextFile: true, writeTextFile: true }, terminal: true };
  await peer.request(methods.initialize, { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities });
  const { sessionId } = await peer.request(methods.session.new, { cwd: project, mcpServers: [] });
  /** @type {(text: string, call: Call) => Promise<acp.PromptResponse>} */
  const takeTurn = (text, call) => {
    calls.push(call);
    return peer.request(methods.session.prompt, { sessionId, prompt: [{ type: "text", text }] });
  };

  await takeTurn(prompts[0], agent.write(inside, "written\n"));
  assert.equal(readFileSync(inside, "utf8"), "written\n");
  for (const [place, kind] of /** @type {const} */ (["reject_once", "cancel", "allow_once"]).entries()) {
    answer = kind;
    const { stopReason } = await takeTurn(prompts[place + 1], agent.shell(`rm ${outside}`));
    console.log(`${questions.at(-1)}: ${kind}, and the turn ended with ${stopReason}`);
    assert.deepEqual([questions.length, existsSync(outside)], [place + 1, kind !== "allow_once"]);
  }
});
assert.deepEqual(askedOfEditor, []);

/** @param {string[]} args */
const agentTrace = (...args) => execFileSync("agent-trace", args, { cwd: project, encoding: "utf8" });
/** @type {{prompt: string}[]} */
const turns = JSON.parse(agentTrace("turns", "--json"));
assert.deepEqual(
  turns.map(({ prompt }) => prompt),
  prompts,
);
agentTrace("undo", "--turn", "1", "--turn", "4", "--apply");
assert.deepEqual([existsSync(inside), existsSync(outside)], [false, true]);
front.stdin.end();
assert.deepEqual(await exited, [0, null]);
console.log("passed: the edit was made inside the run, three questions were answered, and two turns were undone");
