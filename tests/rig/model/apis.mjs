// For each model API: the tools that a request offers, the tool results in it, and a reply that makes `call` or ends
// the turn, both whole and as a stream of events.
const list = (x) => (Array.isArray(x) ? x : []);
const DONE = "Done.";

const anthropicMessages = {
  path: /\/messages$/,
  tools: (body) => list(body.tools).map((tool) => ({ name: tool.name, schema: tool.input_schema })),
  results: (body) =>
    list(body.messages)
      .flatMap((message) => list(message.content))
      .filter((block) => block.type === "tool_result")
      .map((block) => ({ id: block.tool_use_id, content: block.content })),
  reply(body, call, id) {
    const block = call ? { type: "tool_use", id, name: call.name, input: call.args } : { type: "text", text: DONE };
    const stop_reason = call ? "tool_use" : "end_turn";
    const usage = { input_tokens: 1, output_tokens: 1 };
    const whole = { id: `msg_${id}`, type: "message", role: "assistant", model: body.model, content: [block], stop_reason, usage };
    const delta = call ? { type: "input_json_delta", partial_json: JSON.stringify(call.args) } : { type: "text_delta", text: DONE };
    const events = [
      { type: "message_start", message: { ...whole, content: [], stop_reason: null } },
      { type: "content_block_start", index: 0, content_block: { ...block, ...(call ? { input: {} } : { text: "" }) } },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason }, usage },
      { type: "message_stop" },
    ];
    return { whole, events };
  },
};

const openAiResponses = {
  path: /\/responses$/,
  tools: (body) =>
    [body, ...list(body.input)]
      .flatMap((item) => list(item.tools))
      .flatMap((tool) => (tool.type === "namespace" ? tool.tools.map((inner) => ({ ...inner, namespace: tool.name })) : tool)),
  results: (body) =>
    list(body.input)
      .filter((item) => /_call_output$/.test(item.type))
      .map((item) => ({ id: item.call_id, content: item.output })),
  reply(body, call, id) {
    const head = { id: `item_${id}`, status: "completed" };
    const named = { ...head, call_id: id, name: call?.name, namespace: call?.namespace };
    const item =
      !call ? { ...head, type: "message", role: "assistant", content: [{ type: "output_text", text: DONE, annotations: [] }] }
      : call.type === "custom" ? { ...named, type: "custom_tool_call", input: call.args }
      : { ...named, type: "function_call", arguments: JSON.stringify(call.args) };
    const whole = { id: `resp_${id}`, object: "response", status: "completed", model: body.model, output: [item] };
    const events = [
      { type: "response.created", response: { ...whole, status: "in_progress", output: [] } },
      { type: "response.output_item.done", output_index: 0, item },
      { type: "response.completed", response: whole },
    ];
    return { whole, events };
  },
};

const openAiChat = {
  path: /\/chat\/completions$/,
  tools: (body) =>
    list(body.tools)
      .filter((tool) => tool.function)
      .map((tool) => ({ name: tool.function.name, schema: tool.function.parameters })),
  results: (body) =>
    list(body.messages)
      .filter((message) => message.role === "tool")
      .map((message) => ({ id: message.tool_call_id, content: message.content })),
  reply(body, call, id) {
    const tool_calls = call && [{ index: 0, id, type: "function", function: { name: call.name, arguments: JSON.stringify(call.args) } }];
    const message = { role: "assistant", content: call ? null : DONE, tool_calls };
    const finish_reason = call ? "tool_calls" : "stop";
    const wrap = (object, choice) => ({ id: `chat_${id}`, object, created: 0, model: body.model, choices: [{ index: 0, ...choice }] });
    const events = [
      wrap("chat.completion.chunk", { delta: message, finish_reason: null }),
      wrap("chat.completion.chunk", { delta: {}, finish_reason }),
      "[DONE]",
    ];
    return { whole: wrap("chat.completion", { message, finish_reason }), events };
  },
};

const gemini = {
  path: /:(streamG|g)enerateContent$/,
  tools: (body) =>
    list(body.tools)
      .flatMap((tool) => list(tool.functionDeclarations))
      .map((tool) => ({ name: tool.name, schema: tool.parametersJsonSchema })),
  results: (body) =>
    list(body.contents)
      .flatMap((content) => list(content.parts))
      .flatMap((part) => part.functionResponse ?? [])
      .map(({ id, response }) => ({ id, content: response.output ?? response.error ?? response })),
  reply(_body, call, id) {
    const part = call ? { functionCall: { id, name: call.name, args: call.args } } : { text: DONE };
    const whole = { candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] };
    return { whole, events: [whole] };
  },
};

export const APIS = [anthropicMessages, openAiResponses, openAiChat, gemini];
