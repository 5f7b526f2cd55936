// Types for the plugins. Of the agents' interfaces, only what the plugins use is here.

/** agent-trace writes this and `report.js` ahead of each plugin. */
declare const hook: { argv: [string, ...string[]]; seconds: number };
declare function report(name: string, fields: object): Promise<string | undefined>;

declare namespace Opencode {
  type Call = { callID: string; tool: string };
  type Args = { command?: string; patchText?: string; filePath?: string; path?: string };
  type TextPart = {
    type: "text";
    id: string;
    messageID: string;
    sessionID: string;
    text: string;
    synthetic?: boolean;
  };
  type ToolPart = Call & { type: "tool"; state?: { status: string; input?: Args } };
  type Part = TextPart | ToolPart;
  type Event = { type: string; properties?: { info?: { id: string; parentID?: string }; part?: Part } };

  interface Hooks {
    event(input: { event: Event }): Promise<void>;
    "chat.message"(input: { sessionID: string }, output: { message: { id: string }; parts: Part[] }): Promise<void>;
    "tool.execute.before"(input: Call, output: { args?: Args }): Promise<void>;
    "tool.execute.after"(input: Call & { args?: Args }, output?: { output?: unknown }): Promise<void>;
    "experimental.chat.system.transform"(input: unknown, output: { system: string[] }): Promise<void>;
  }
}

declare namespace Pi {
  type Call = { toolCallId: string; toolName: string; input?: { command?: string; path?: string } };
  type Result = { content: object[]; structuredContent?: unknown };
  type Message = { customType: string; content: string; display: boolean };

  interface Handlers {
    before_agent_start(event: { prompt: string; messageType?: string }): Promise<{ message: Message } | undefined>;
    tool_call(event: Call): Promise<void>;
    tool_result(event: Call & Result): Promise<Result | undefined>;
  }

  interface Api {
    on<Name extends keyof Handlers>(name: Name, handler: Handlers[Name]): void;
  }
}
