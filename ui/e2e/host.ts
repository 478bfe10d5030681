import { expect } from "@playwright/test";
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import type { Run } from "../src/api/types";

const binary = process.env.E2E_TRELLIS ?? "trellis";

/** A real `trellis serve`, with a Temporal server of its own, in a scratch copy of testdata. */
export class Host {
  readonly dir = fs.mkdtempSync(path.join(os.tmpdir(), "trellis-ui-"));
  readonly token = crypto.randomUUID();
  url = "http://127.0.0.1:0";
  log = "";
  #process: ChildProcess | undefined;

  constructor() {
    fs.cpSync(path.join(import.meta.dirname, "testdata"), this.dir, { recursive: true });
    const command = JSON.stringify([binary, "fake-agent", path.join(this.dir, "agent.toml")]);
    this.edit("trellis.toml", (text) => `${text}\n[agents.scripted]\ncommand = ${command}\n`);
  }

  /** Starts the host, on the port that it had before if it has had one. */
  async start(...flags: string[]) {
    const inherited = Object.entries(process.env).filter(
      ([name]) => !/^(TRELLIS_(?!TEMPORAL_CLI)|TEMPORAL_)/.test(name),
    );
    const child = spawn(binary, ["serve", "--listen", `127.0.0.1:${new URL(this.url).port}`, ...flags], {
      cwd: this.dir,
      env: { ...Object.fromEntries(inherited), TRELLIS_TOKEN: this.token },
    });
    this.#process = child;
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (data: Buffer) => (this.log += data.toString()));
    const contact = () => JSON.parse(this.read(".trellis/server.json") || "{}") as { pid?: number; url: string };
    await expect.poll(() => child.exitCode !== null || contact().pid === child.pid, { timeout: 480_000 }).toBe(true);
    if (child.exitCode !== null) throw new Error(`the host has exited:\n${this.log}`);
    this.url = contact().url;
  }

  async stop() {
    if (this.#process?.kill("SIGTERM")) await once(this.#process, "exit");
  }

  read(file: string) {
    const at = path.join(this.dir, file);
    return fs.existsSync(at) ? fs.readFileSync(at, "utf8") : "";
  }

  /** Changes a file of the workspace, or creates it. */
  edit(file: string, change = (text: string) => text) {
    fs.mkdirSync(path.dirname(path.join(this.dir, file)), { recursive: true });
    fs.writeFileSync(path.join(this.dir, file), change(this.read(file)));
  }

  remove(file: string) {
    fs.rmSync(path.join(this.dir, file), { recursive: true });
  }

  async api<T = unknown>(method: string, route: string, body?: unknown) {
    const headers = { Authorization: `Bearer ${this.token}` };
    const reply = await fetch(`${this.url}/api${route}`, { method, headers, body: JSON.stringify(body) });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${method} ${route}: ${text}`);
    return JSON.parse(text || "null") as T;
  }

  /** Starts a run, and returns its id. */
  async submit(workflow: string, title: string, input?: unknown) {
    return (await this.api<Run>("POST", `/workflows/${workflow}/runs`, { title, input })).id;
  }

  async until(id: string, status: Run["status"]) {
    await expect.poll(async () => (await this.api<Run>("GET", `/runs/${id}`)).status).toBe(status);
  }

  /** Cancels the runs that are open, so that the next test starts with an empty inbox. */
  async quiet() {
    const { runs } = await this.api<{ runs: Run[] }>("GET", "/runs?status=queued,running,waiting,paused");
    for (const { id } of runs) {
      // One may end by itself meanwhile.
      await this.api("POST", `/runs/${id}/cancel`).catch((error: unknown) =>
        expect(String(error)).toContain("conflict"),
      );
    }
  }
}
