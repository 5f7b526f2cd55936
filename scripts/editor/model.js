// A scripted model on loopback, for Anthropic's Messages API and for Gemini's.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const MODEL_URL = "http://127.0.0.1:8399";

/** @typedef {{name: string, input: object}} Call */

/**
 * @param {Call | undefined} call
 * @param {string} id
 */
function anthropicEvents(call, id) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const [content_block, delta] = call
    ? [
        { type: "tool_use", id, name: call.name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(call.input) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: "Done" },
      ];
  const events = [
    { type: "message_start", message: { id, type: "message", role: "assistant", model: "m", content: [], usage } },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
  return events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
}

/** @param {Call | undefined} call */
function geminiEvents(call) {
  const part = call ? { functionCall: { name: call.name, args: call.input } } : { text: "Done" };
  const candidate = { finishReason: "STOP", content: { role: "model", parts: [part] } };
  return `data: ${JSON.stringify({ candidates: [candidate] })}\n\n`;
}

/**
 * Makes the first of `calls` whenever the agent offers that tool, and otherwise ends the turn.
 * @param {Call[]} calls The caller may add to it.
 */
export async function startModel(calls) {
  let requests = 0;
  const server = createServer(async (request, response) => {
    const isGemini = request.url?.includes(":streamGenerateContent");
    if (!isGemini && !request.url?.startsWith("/v1/messages")) return void response.writeHead(404).end("{}");
    const { tools = [] } = /** @type {{tools?: unknown}} */ (await json(request));
    const call = JSON.stringify(tools).includes(`"${calls[0]?.name}"`) ? calls.shift() : undefined;
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(isGemini ? geminiEvents(call) : anthropicEvents(call, `call_${++requests}`));
  });
  const { hostname, port } = new URL(MODEL_URL);
  await once(server.listen(Number(port), hostname).unref(), "listening");
}
