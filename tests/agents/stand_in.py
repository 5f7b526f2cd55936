#!/usr/bin/env -S python3 -S
"""Claude Code, Codex or Gemini CLI, by the name that it is run under: finds hooks where that agent does, and sends
what it sends. Each argument that is no option is a command for the shell tool."""

import json
import os
import subprocess
import sys

agent = os.path.basename(sys.argv[0])
plugins = [word.split("=", 1)[1] for word in sys.argv if word.startswith("--plugin-dir=")]
settings, tool, before, after, after_failure = {
    "claude": ([f"{plugin}/hooks/hooks.json" for plugin in plugins], "Bash", "PreToolUse", "PostToolUse", "PostToolUseFailure"),
    "codex": (["~/.codex/hooks.json"], "Bash", "PreToolUse", "PostToolUse", "PostToolUse"),
    "gemini": (["~/.gemini/settings.json"], "run_shell_command", "BeforeTool", "AfterTool", "AfterTool"),
}[agent]


def run_hooks(event, fields):
    payload = json.dumps({"session_id": "s", "cwd": os.getcwd(), "hook_event_name": event, **fields})
    note = ""
    for file in filter(os.path.exists, map(os.path.expanduser, settings)):
        for group in json.load(open(file)).get("hooks", {}).get(event, []):
            for hook in group["hooks"]:
                ran = subprocess.run(hook["command"], shell=True, input=payload, text=True, stdout=subprocess.PIPE)
                assert ran.returncode == 0, "the hook would block the tool"
                if ran.stdout:
                    answer = json.loads(ran.stdout)["hookSpecificOutput"]
                    assert answer["hookEventName"] == event
                    note += answer["additionalContext"]
    return note


for number, command in enumerate(word for word in sys.argv[1:] if not word.startswith("-")):
    call_id = f"call_{number}"
    fields = {"tool_name": tool, "tool_input": {"command": command}}
    if agent != "gemini":
        fields["tool_use_id"] = call_id
    assert run_hooks(before, fields) == ""
    line = ["sh", "-c", command]
    if agent == "codex":  # The variable counts only below an executable of Codex.
        line = ["codex-native", "-c", f'CODEX_TOOL_CALL_ID={call_id} "$@"; exit', "codex", *line]
    ran = subprocess.run(line, capture_output=True, text=True)
    note = run_hooks(after_failure if ran.returncode else after, {**fields, "tool_response": ran.stderr})
    print(json.dumps({"status": ran.returncode, "note": note}), flush=True)
