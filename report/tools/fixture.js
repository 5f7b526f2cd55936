// A throwaway home in which the tools here make real runs.

import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

const target = process.env.CARGO_TARGET_DIR ?? path.join(import.meta.dirname, "../../target");
const binary = path.resolve(process.env.AGENT_TRACE ?? path.join(target, "debug/agent-trace"));

// Each fixture removes itself at exit.
process.setMaxListeners(0);

export class Fixture {
  root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "at-")));
  project = path.join(this.root, "home/shop");
  env = {
    HOME: path.join(this.root, "home"),
    TMPDIR: path.join(this.root, "tmp"),
    PATH: `${this.root}/bin:${path.dirname(binary)}:/usr/bin:/bin`,
    TZ: "UTC",
  };

  constructor() {
    for (const folder of [this.project, this.env.TMPDIR]) fs.mkdirSync(folder, { recursive: true });
    process.on("exit", () => fs.rmSync(this.root, { recursive: true }));
  }

  /** Runs `sh -ec SCRIPT ARGS` in the project, and returns its output. */
  sh(script, ...args) {
    const options = { cwd: this.project, env: this.env, encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] };
    const { status, stdout, stderr } = spawnSync("sh", ["-ec", script, "sh", ...args], options);
    if (status !== 0) throw new Error(`${script} exited ${status}\n${stderr}`);
    return stdout;
  }

  /**
   * Records a real `rm -r` of one file, then rewrites its journal as if that had been `files` files. With a `prompt`,
   * they are one turn's work.
   */
  largeRun(files, prompt) {
    this.sh("mkdir -p big/FOLDER; touch other; echo x > big/FOLDER/FILE; agent-trace -- rm -r big");
    const [{ id }] = JSON.parse(this.sh("agent-trace runs --json"));
    const journal = this.sh(`find "$HOME/.local/state" -path "*/$1/journal.jsonl"`, id).trim();
    const entries = fs.readFileSync(journal, "utf8").trim().split("\n").map(JSON.parse);
    const at = entries.findIndex((entry) => entry.call?.path.endsWith("/FILE"));
    const { folder_times: _, ...call } = entries[at].call;
    const out = fs.openSync(journal, "w");
    const write = (batch) => fs.writeSync(out, batch.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
    write(entries.slice(0, at));
    if (prompt) write([{ turn: { time: call.time, prompt } }]);
    for (let first = 0; first < files; first += 1000) {
      const pairs = Array.from({ length: Math.min(1000, files - first) }, (_, offset) => {
        const seq = call.seq + first + offset;
        const file = call.path.replace("FOLDER/FILE", `folder-${first / 1000}/file-${first + offset}.txt`);
        const kept = { ...call.before.kept, file: `kept/${seq}.kept` };
        const before = { ...call.before, id: call.before.id.with(1, seq), kept };
        return [{ call: { ...call, seq, path: file, before } }, { outcome: { seq, done: true } }];
      });
      write(pairs.flat());
    }
    write(entries.filter((entry) => entry.exit || entry.end));
    fs.closeSync(out);
    return fs.statSync(journal).size;
  }
}
