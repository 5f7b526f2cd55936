"""An agent that speaks the Agent Client Protocol, and takes each prompt for a shell command.

It adds all that it hears to the file named by its first argument. The second is its version of the protocol.
"""

import json
import subprocess
import sys
import threading
from typing import Any

VERSION = int(sys.argv[2])
folders: dict[str, str] = {}


def send(**message: Any) -> None:
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    sys.stdout.flush()


def take_turn(request: dict[str, Any]) -> None:
    session, command = request["params"]["sessionId"], request["params"]["prompt"][0]["text"]
    if VERSION == 2:
        send(id=request["id"], result={})
    status = subprocess.call(command, shell=True, cwd=folders[session], stdin=subprocess.DEVNULL)
    if VERSION == 2:
        update = {"sessionUpdate": "state_update", "state": "idle", "status": status}
        send(method="session/update", params={"sessionId": session, "update": update})
    else:
        send(id=request["id"], result={"stopReason": "end_turn", "status": status})


with open(sys.argv[1], "a", buffering=1) as heard:
    for line in sys.stdin:
        heard.write(line)
        request = json.loads(line)
        method = request.get("method") if isinstance(request, dict) else None
        if method == "initialize":
            send(id=request["id"], result={"protocolVersion": VERSION})
        elif method == "session/new":
            session = f"s{len(folders) + 1}"
            folders[session] = request["params"]["cwd"]
            send(id=request["id"], result={"sessionId": session})
        elif method == "session/prompt":
            threading.Thread(target=take_turn, args=[request]).start()
