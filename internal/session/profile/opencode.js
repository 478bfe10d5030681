// A plugin through which OpenCode tells Trellis what its ACP mode keeps to itself during a turn:
// how full the context is, and that it is about to sleep until a usage limit ends.
const send = (method, params) => process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method, params }) + "\n");

export const Trellis = async () => {
  const sizes = new Map();
  return {
    "chat.params": async ({ model }) => {
      sizes.set(model.id, model.limit?.context);
    },
    event: async ({ event: { type, properties } }) => {
      const { info, status } = properties ?? {};
      if (type === "message.updated" && info.tokens && sizes.get(info.modelID)) {
        const { input, output, cache } = info.tokens;
        const update = { sessionUpdate: "usage_update", used: input + output + cache.read + cache.write, size: sizes.get(info.modelID) };
        if (update.used > 0) send("session/update", { sessionId: info.sessionID, update });
      } else if (type === "session.status" && status.type === "retry") {
        send("_trellis/retry", { at: status.next, message: status.message });
      }
    },
  };
};
