import type { Page } from "@playwright/test";
import type { Run, RunList } from "../src/api/types";
import { inspect } from "./inspect";
import { button, choose, confirm, dialog, expect, link, node, region, runStatus, test } from "./rig";

const workflows = ["Nightly", "Race", "Gate"];
test.beforeAll(async ({ host }) => {
  for (const name of workflows) await host.api("POST", "/workflows", { target: `targets/composed:${name}` });
});
test.afterAll(async ({ host }) => {
  for (const name of workflows) await host.api("DELETE", `/workflows/${name.toLowerCase()}`);
});

const rows = (page: Page) => page.locator(".runs tbody tr");
const tasks = (page: Page, text: string) => region(page, "Tasks").getByRole("link").filter({ hasText: text });
const heading = (page: Page) => page.getByRole("heading", { level: 1 });

async function menu(page: Page) {
  await button(page, "More actions").click();
  await expect(page.getByRole("menuitem").first()).toBeVisible();
  const items = await page.getByRole("menuitem").allTextContents();
  await page.keyboard.press("Escape");
  return items;
}

test("a parent shows its children, their questions and their cost, and holds them", async ({ page, host }) => {
  await expect(heading(page)).toHaveText("Runs");
  await host.submit("survey", "A stranger");
  const id = await host.submit("nightly", "Night shift", [
    { workflow: "chat", title: "Kid that talks", input: "Tidy up" },
    { workflow: "survey", title: "Kid that asks" },
  ]);
  await host.until(id, "waiting");
  const parent = rows(page).filter({ hasText: "Night shift" });
  await expect(parent).toContainText("$0.84");
  await expect(parent.getByRole("img", { name: "1 open question" })).toBeVisible();
  await expect(page).toHaveTitle(/^\(2\)/);
  await expect(rows(page).filter({ hasText: "Kid that" })).toHaveCount(0);
  await page.getByRole("searchbox").fill("Kid that");
  await expect(rows(page)).toHaveText([/Kid that askschild/, /Kid that talkschild/]);
  await inspect(page, "child-runs", rows(page).first());

  await page.goto(`/runs/${id}?tab=cost`);
  await expect(page.getByRole("table").getByRole("row")).toHaveText([
    /^Node/,
    /^each.*\$0\.42$/,
    /^list.*\$0\.42$/,
    /^Total.*\$0\.84$/,
    /^Of that, child runs.*\$0\.42$/,
  ]);
  await inspect(page, "parent-cost", page.getByRole("table"));
  await expect(node(page, "each")).toContainText("At most 4 at a time");

  await link(page, "Timeline").click();
  const bars = region(page, "Timeline").getByRole("link");
  await expect(bars).toContainText([
    /^listt1.*\$0\.42$/,
    /^planner.*\$0\.42$/,
    /^each#0t2.*\$0\.42$/,
    /^chat: Kid that talks.*\$0\.42$/,
    /^assistant.*\$0\.42$/,
    /^each#1t3.*–$/,
    /^survey: Kid that asks/,
  ]);
  await inspect(page, "timeline", bars.first());
  await page.getByRole("button", { name: /^Waiting for a person \d/ }).click();
  await expect(bars).toHaveCount(3);
  await expect(bars.getByRole("img", { name: /Waiting for a person: \d/ })).toHaveCount(3);
  await bars.filter({ hasText: "in a child" }).click();
  await expect(heading(page)).toHaveText("Kid that asks");
  await host.api("PATCH", `/runs/${id}`, { budget_usd: 7.5 });
  await choose(page, "Run again");
  await expect(dialog(page).getByLabel("Budget in USD")).toHaveValue("7.5");
  await page.keyboard.press("Escape");
  await page.goBack();
  await link(page, "Children (2)").click();
  await expect(rows(page)).toHaveText([/Waiting.*Kid that asks/, /Completed.*Kid that talks.*\$0\.42/]);
  const question = page.getByRole("article");
  await expect(question).toHaveText([/Kid that askschild.*What is the release called/]);
  await inspect(page, "parent", question);
  await question.getByLabel("Your answer").fill("Aspen");
  await button(question, "Send answer").click();
  await expect(question).toContainText("Which channel?");
  await page.getByLabel("Child status").selectOption("completed");
  await expect(rows(page)).toHaveText([/Kid that talks/]);

  await button(page, "Pause").click();
  await link(page, "Tasks").click();
  await tasks(page, "#1").click();
  await expect(region(page, "Child runs")).toContainText(/Paused.*Kid that asks.*awaited/);
  await inspect(page, "caller", region(page, "Child runs"));
  await link(region(page, "Child runs"), "Kid that asks").click();
  const held = page.getByRole("status").filter({ hasText: "is held by" });
  await expect(link(held, "Night shift")).toHaveAttribute("href", `/runs/${id}`);
  await expect(button(page, "Resume")).toHaveCount(0);
  expect(await menu(page)).toEqual(["Edit title or budget", "Cancel run"]);
  await inspect(page, "held", held);
  await link(page, "task t3").click();
  await expect(region(page, "Task t3")).toContainText("Kid that asks");

  await button(page, "Resume").click();
  await button(question, "beta").click();
  await button(question, "Yes").click();
  await expect(runStatus(page)).toHaveText("Completed");
  await expect(heading(page)).toHaveText("Night shift");
  await choose(page, "Delete run");
  await expect(dialog(page)).toContainText("with its 2 child runs");
  await confirm(page, "Delete run");
});

test("5,000 children are read a page at a time", async ({ page, host }) => {
  const id = await host.submit("nightly", "Crowd", [{ workflow: "chat", title: "Model", input: "Hello" }]);
  await host.until(id, "completed");
  // The replies are made up from real ones.
  const parent = await host.api<Run>("GET", `/runs/${id}`);
  const [model] = (await host.api<RunList>("GET", `/runs?parent=${id}`)).runs;
  const task = await host.api<object>("GET", `/runs/${id}/tasks/t2`);
  const all = Array.from({ length: 5000 }, (_, n) => ({ ...model, id: `_kid${n}`, title: `Kid ${n}` }));
  const read = new Set<string>();
  await page.route(`/api/runs/${id}`, (route) => route.fulfill({ json: { ...parent, children: all.length } }));
  await page.route(`/api/runs/${id}/tasks/t2`, (route) =>
    route.fulfill({ json: { ...task, children: all.map((run) => run.id) } }),
  );
  await page.route("/api/runs/_kid*", (route) => {
    read.add(route.request().url());
    return route.fulfill({ json: all.find((run) => route.request().url().endsWith(run.id)) });
  });
  await page.route(
    (url) => url.searchParams.get("parent") === id,
    (route) => {
      const query = new URL(route.request().url()).searchParams;
      const from = Number(query.get("page_token"));
      const to = from + Number(query.get("limit"));
      return route.fulfill({ json: { runs: all.slice(from, to), next_page_token: String(to) } });
    },
  );
  await page.goto(`/runs/${id}?task=t2`);
  await expect(link(page, "Kid 0")).toBeVisible();
  await region(page, "Child runs").press("End");
  await expect(link(page, "Kid 4999")).toBeVisible();
  expect(read.size).toBeLessThan(200);
  await link(page, "Children (5,000)").click();
  await link(page, "Next page").click();
  await expect(rows(page).first()).toContainText("Kid 50");
  await expect(rows(page)).toHaveCount(50);
});

test("a signal is sent as it is shown, and once", async ({ page, host }) => {
  const id = await host.submit("gate", "Gated", ["build <b>", "deploy", "deploy", "done"]);
  await page.goto(`/runs/${id}?task=t1`);
  const signal = region(page, "Signal");
  const value = signal.getByRole("textbox");
  await expect(signal).toContainText(/awaits the signal build <b>\. It stops waiting in (1h 5|2h)/);
  await expect(tasks(page, "awaits build <b>")).toBeVisible();
  await host.api("POST", `/runs/${id}/signals`, { key: "other" });
  await expect(page.locator(".facts").first()).toContainText("Unread signals1");

  await value.fill('1, "key": "other"');
  await button(signal, "Send signal").click();
  await expect(signal.getByRole("alert")).toContainText("not JSON");
  await inspect(page, "signal", signal);
  await value.fill('"one"');
  await button(signal, "Send signal").click();
  await link(signal, "the log").click();
  await expect(region(page, "Work log")).toContainText("does not fit");
  await link(page, "Tasks").click();
  await button(signal, "Send another").click();
  await value.fill("9007199254740993");
  await button(signal, "Send signal").dblclick();
  await expect(signal).toContainText(/awaits the signal deploy.*build <b> was sent to this task.*9007199254740993/);

  // The host gets the signal, and the page gets no reply.
  await page.route("**/signals", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await button(signal, "Send another").click();
  await value.fill("2");
  await value.press("Control+Enter");
  await expect(signal).toContainText("may have arrived");
  await expect(value).not.toBeEditable();
  await button(signal, "Send again").click();
  await expect(signal).toContainText("had already arrived");
  await inspect(page, "signal-sent", signal);

  await button(signal, "Send another").click();
  await value.fill("4");
  await host.api("POST", `/runs/${id}/signals`, { key: "deploy", value: 3 });
  await expect(signal).toContainText("no longer awaits");
  await expect(value).toHaveValue("4");
  await button(signal, "Discard").click();
  await button(signal, "Send signal").click();
  await expect(runStatus(page)).toHaveText("Completed");
  await expect(signal).toContainText("done was sent to this task");
  await link(page, "Output").click();
  await expect(region(page, "Output")).toContainText(/\[\s*9007199254740993,\s*2,\s*3,\s*null\s*\]/);
});

test("a branch that lost is no failure, and a Finally node can be cut short", async ({ page, host }) => {
  for (const file of ["snail.hold", "tidy.hold"]) host.edit(file);
  await page.goto(`/runs/${await host.submit("race", "Raced", ["hare", "snail", "fox"])}`);
  await expect(node(page, "pick")).toContainText(/First 2 to arrive.*Deadline 6h.*Tolerates failures/);
  await expect(node(page, "tidy")).toContainText(/Running.*Finally/);
  await expect(page.getByText("The run ends as completed once")).toBeVisible();
  await tasks(page, "lost").click();
  await expect(region(page, "Task t3")).toContainText("no failure: lost the race");
  await expect(page.getByRole("alert")).toHaveCount(0);
  for (const verb of ["Pause", "Retry", "Move"]) await expect(button(page, verb)).toHaveCount(0);
  expect(await menu(page)).toEqual(["Run again", "Edit title or budget", "Delete run"]);
  await inspect(page, "ending", region(page, "Task t3"));

  await choose(page, "Delete run");
  await expect(dialog(page)).toContainText("Finally node is cut short");
  await button(dialog(page), "Back").click();
  await button(page, "Force cancel").click();
  await confirm(page, "Force cancel");
  await expect(runStatus(page)).toHaveText("Completed");
  await expect(page.getByText(/Finally node did not finish.*cut short/)).toBeVisible();

  for (const file of ["snail.hold", "tidy.hold"]) host.remove(file);
  await button(page, "Retry").click();
  await expect(dialog(page)).toContainText("join has already run, it runs again");
  await confirm(page, "Retry");
  await expect(node(page, "pick")).toContainText("2 done");
  await expect(runStatus(page)).toHaveText("Completed");
  await expect(page.getByText("Finally node did not finish")).toHaveCount(0);
  await page.goto("/library/race");
  await inspect(page, "rules", node(page, "tidy"));
});

test("tolerated tasks say so, and are retried together", async ({ page, host }) => {
  const marks = ["owl.fail", "bat.fail", "tidy.fail"];
  for (const file of marks) host.edit(file);
  await page.goto(`/runs/${await host.submit("race", "Tolerant", ["owl", "bat", "elk"])}?task=t2`);
  await expect(runStatus(page)).toHaveText("Completed");
  await expect(tasks(page, "tolerated")).toHaveCount(2);
  await expect(region(page, "Task t2")).toContainText("A join has tolerated this");
  await expect(page.getByText(/Finally node did not finish.*tidy is out of order/)).toBeVisible();
  await expect(node(page, "build")).toContainText("2 tolerated · 1 done");
  await expect(node(page, "build").getByRole("img")).toHaveAccessibleName("Tolerated");
  await expect(node(page, "tidy").getByRole("img")).toHaveAccessibleName("Dead letter");
  await inspect(page, "tolerated", region(page, "Task t2"));

  for (const file of marks) host.remove(file);
  await button(page, "Retry tolerated tasks").click();
  await expect(dialog(page)).toContainText(/Retry 2 tolerated tasks.*runs again/);
  await confirm(page, "Retry");
  await link(page, "Output").click();
  await expect(region(page, "Output")).toContainText(/owl.*bat.*elk/s);
  await expect(button(page, "Retry tolerated tasks")).toHaveCount(0);
});

test("one button retries all dead branches, while others run and once the run has failed", async ({ page, host }) => {
  for (const file of ["x.go.fail", "y.go.fail", "z.go.hold"]) host.edit(file);
  await page.goto(`/runs/${await host.submit("review", "Two dead", { goal: "g", files: ["x.go", "y.go", "z.go"] })}`);
  await expect(node(page, "check")).toContainText("2 failed · 1 running");
  await button(page, "Retry all dead branches").click();
  await expect(tasks(page, "attempt 4")).toHaveCount(2);
  host.remove("z.go.hold");
  await expect(runStatus(page)).toHaveText("Failed");
  await inspect(page, "dead-branches", button(page, "Retry all dead branches"));
  for (const file of ["x.go.fail", "y.go.fail"]) host.remove(file);
  await button(page, "Retry all dead branches").click();
  await expect(node(page, "check")).toContainText("3 done");
  await expect(runStatus(page)).toHaveText("Waiting");

  await choose(page, "Cancel run");
  await confirm(page, "Cancel run");
  await choose(page, "Retry cancelled tasks");
  await expect(page.getByRole("article")).toContainText("Ready to ship?");
});
