// Size must not show in the page: its elements and requests stay bounded, and it still responds.
// The API's replies are made up, unless E2E_SCALE is set; then the host does the work, which takes many minutes.
import type { Page } from "@playwright/test";
import type { Chunk, Run, Task, Timeline } from "../src/api/types";
import { button, expect, link, region, runStatus, test } from "./rig";

const real = !!process.env.E2E_SCALE;
const patience = 3_600_000;
test.beforeEach(() => {
  if (real) test.setTimeout(patience);
});

const range = (n: number) => Array.from({ length: n }, (_, i) => i);
const expectFewElements = async (page: Page) => expect(await page.locator("*").count()).toBeLessThan(2000);
const sse = (events: [string, unknown][]) => ({
  contentType: "text/event-stream",
  body: events.map(([name, data], i) => `id: ${i}\nevent: ${name}\ndata: ${JSON.stringify(data)}\n\n`).join(""),
});

/** Answers for a list of the API, in pages. */
async function serveList<T>(page: Page, pathname: string, key: string, items: (query: URLSearchParams) => T[]) {
  await page.route(
    (url) => url.pathname === pathname,
    (route) => {
      const query = new URL(route.request().url()).searchParams;
      const all = items(query);
      const from = Number(query.get("page_token"));
      const to = from + Number(query.get("limit"));
      return route.fulfill({
        json: { [key]: all.slice(from, to), next_page_token: to < all.length ? String(to) : "" },
      });
    },
  );
}

function countRequests(page: Page, pathname: string) {
  const seen = { count: 0 };
  page.on("request", (request) => (seen.count += Number(new URL(request.url()).pathname === pathname)));
  return seen;
}

test("5,000 runs, and an event for each", async ({ page, host }) => {
  await host.api("POST", "/workflows", { target: "targets/small:Ping" });
  const titles = range(5000).map((n) => `Job ${n} of many`);
  if (real) {
    const queue = titles.values();
    await Promise.all(
      range(8).map(async () => {
        for (const title of queue) await host.api("GET", `/runs/${await host.submit("ping", title)}?wait=60s`);
      }),
    );
  } else {
    const model = await host.api<Run>("GET", `/runs/${await host.submit("ping", "Model")}`);
    const runs = titles.map((title, n) => ({ ...model, id: `job-${n}`, title }));
    await serveList(page, "/api/runs", "runs", (query) =>
      runs.filter((run) => run.title.includes(query.get("q")?.replaceAll('"', "") ?? "")),
    );
    const burst = sse(runs.map(({ id }) => ["run", { type: "run", run_id: id, workflow: "ping" }]));
    await page.route("/api/events", (route) => route.fulfill(burst), { times: 1 });
  }

  const requests = countRequests(page, "/api/runs");
  await page.goto("/?workflow=ping");
  const rows = page.locator(".runs tbody a");
  await expect(rows).toHaveCount(50);
  await expectFewElements(page);
  const first = await rows.first().innerText();
  await link(page, "Next page").click();
  await expect(link(page, first)).toBeHidden();
  await expect(rows).toHaveCount(50);
  const second = await rows.first().innerText();
  await link(page, "Next page").click();
  await expect(link(page, second)).toBeHidden();
  await link(page, "Previous page").click();
  await expect(rows.first()).toHaveText(second);
  await page.getByRole("searchbox").fill('"Job 17 of"');
  await expect(rows).toHaveText(["Job 17 of many"]);
  expect(requests.count).toBeLessThan(60);
  await host.api("DELETE", "/workflows/ping");
});

test("a fan-out of 2,000", async ({ page, host }) => {
  await host.api("POST", "/workflows", { target: "targets/small:Wide" });
  const id = await host.submit("wide", "Wide", real ? 2000 : 1);
  if (!real) {
    await host.until(id, "completed");
    const model = await host.api<Task>("GET", `/runs/${id}/tasks/t2`);
    const tasks = range(2000).map((n) => ({ ...model, id: `t${n + 2}`, branch: [n] }));
    await serveList(page, `/api/runs/${id}/tasks`, "tasks", () => tasks);
    await page.route(`/api/runs/${id}/tasks/t2001`, (route) =>
      route.fulfill({ json: { ...tasks[1999], result: 1999 ** 2 } }),
    );
  }
  await page.goto(`/runs/${id}`);
  await expect(runStatus(page)).toHaveText("Completed", { timeout: patience });

  const requests = countRequests(page, `/api/runs/${id}/tasks`);
  const list = region(page, "Tasks");
  const last = list.getByRole("link", { name: "#1999" });
  await expect(async () => {
    await list.evaluate((element) => element.scrollTo(0, element.scrollHeight));
    expect(await last.count()).toBe(1);
  }).toPass({ timeout: 120_000 });
  await last.click();
  await expect(region(page, "Result")).toContainText(String(1999 ** 2));
  await expectFewElements(page);
  expect(requests.count).toBeLessThan(20);
  await page.reload();
  await expect(last).toBeInViewport();
  await host.api("DELETE", "/workflows/wide");
});

test("a timeline of 10,000 tasks", async ({ page, host }) => {
  await host.api("POST", "/workflows", { target: "targets/small:Wide" });
  const id = await host.submit("wide", "Wider", real ? 10_000 : 1);
  if (!real) {
    await host.until(id, "completed");
    const model = await host.api<Timeline>("GET", `/runs/${id}/timeline`);
    const bars = range(10_000).map((n) => ({ ...model.bars[2], task_id: `t${n + 2}`, branch: [n] }));
    await page.route(`/api/runs/${id}/timeline`, (route) =>
      route.fulfill({ json: { ...model, bars: [model.bars[0], ...bars] } }),
    );
  }
  await page.goto(`/runs/${id}?tab=timeline`);
  await expect(runStatus(page)).toHaveText("Completed", { timeout: patience });
  const list = region(page, "Timeline");
  await expect(async () => {
    await list.press("End");
    expect(await list.getByRole("link", { name: "#9999" }).count()).toBe(1);
  }).toPass({ timeout: 120_000 });
  await page.getByLabel("Order").selectOption("longest");
  await expect(list.getByRole("link").first()).toBeVisible();
  await expectFewElements(page);
  await host.api("DELETE", "/workflows/wide");
});

test("a transcript of 50,000 chunks", async ({ page, host }) => {
  const id = await host.submit("chat", "Long", real ? "Flood" : "Short");
  if (!real) {
    await host.until(id, "completed");
    const from = { time: new Date().toISOString(), attempt: 1, session: "s", agent: "assistant" };
    const chunks: Chunk[] = [
      { ...from, kind: "prompt", text: "Flood" },
      ...range(25_000).map((n): Chunk => ({ ...from, kind: "text", text: `word${n} ` })),
      ...range(12_500).flatMap((n): Chunk[] => [
        { ...from, kind: "tool_call", tool: String(n), text: "Read a file" },
        { ...from, kind: "tool_result", tool: String(n), text: "its text" },
      ]),
      { ...from, kind: "text", text: "That was the last." },
    ];
    const stream = sse([...chunks.map((chunk): [string, Chunk] => ["chunk", chunk]), ["end", {}]]);
    await page.route(`/api/runs/${id}/tasks/t1/stream*`, (route) => route.fulfill(stream));
  }
  await page.goto(`/runs/${id}?task=t1`);
  const transcript = region(page, "Transcript");
  await expect(transcript).toContainText("That was the last.", { timeout: real ? patience : undefined });
  await expectFewElements(page);
  await transcript.getByText("Read a file").last().click();
  await expect(transcript).toContainText("its text");

  await transcript.evaluate((element) => element.scrollTo(0, 0));
  await expect(transcript).toContainText("Flood");
  await expectFewElements(page);
  await button(page, "Latest").click();
  await expect(transcript).toContainText("its text");
});
