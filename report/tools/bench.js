// Time and peak memory of each report on a large journal. Needs GNU time.
//
//     AGENT_TRACE=target/release/agent-trace node report/tools/bench.js [CALLS]

import { Fixture } from "./fixture.js";

const calls = Number(process.argv[2] ?? 1_000_000);
const fixture = new Fixture();
const bytes = fixture.largeRun(calls, "tidy up");
console.log(`${calls} deletes and their outcomes: a journal of ${Math.round(bytes / 1e6)} MB\n`);
console.log("| Command | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|");
for (const command of [
  "timeline",
  "timeline --html -",
  "changes",
  "changes --json",
  "turns",
  "turns --json",
  "log",
  "log --json",
  "blame big/folder-0/file-0.txt",
  "export --format otlp",
  "export --format perfetto",
  "export --format junit",
]) {
  const measured = fixture.sh(`/usr/bin/time -o ../t -f '%e %U %S %M' agent-trace ${command} > /dev/null; cat ../t`);
  const [seconds, user, system, kibibytes] = measured.split(" ").map(Number);
  const figures = [seconds.toFixed(1), (user + system).toFixed(1), Math.round((kibibytes * 1024) / 1e6)];
  console.log(`| \`${command}\` | ${figures.join(" | ")} |`);
}
