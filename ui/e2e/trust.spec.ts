// What is sent is what is shown, a press acts once, its outcome stays, and no default lifts a cap.
import type { Page } from "@playwright/test";
import type { PoolList, RequestList, Run, RunList, Workflow } from "../src/api/types";
import { inspect } from "./inspect";
import { button, choose, confirm, dialog, expect, hold, link, region, runStatus, test } from "./rig";

/** Lets the next request for a route through, and loses its reply. */
const loseReply = (page: Page, route: string) =>
  page.route(
    route,
    async (request) => {
      await request.fetch();
      await request.abort();
    },
    { times: 1 },
  );

test("a map is sent as it is shown, also by key", async ({ page, host }) => {
  await button(page, "New run").click();
  const form = dialog(page);
  await form.getByLabel("Workflow").selectOption("review");
  await form.getByLabel("Goal").fill("地图");
  await form.getByLabel("Ticket").fill("9007199254740993");
  await button(form, "Edit as JSON").click();
  await button(form, "Back to the fields").click();
  await expect(form.getByLabel("Ticket")).toHaveValue("9007199254740993");
  await form.getByLabel("Ticket").fill("");
  await expect(form.getByLabel("Ticket")).toHaveAttribute("inputmode", "decimal");
  const labels = form.getByRole("group", { name: "Labels" });
  await button(labels, "Add").click();
  await button(labels, "Add").click();
  await expect(labels.getByLabel("Key")).toHaveCount(2);
  await expect(labels.getByLabel("Key").first()).toHaveValue("");
  await labels.getByLabel("Key").first().fill("A");
  await labels.getByLabel("Key").last().fill("A");
  await page.keyboard.press("Control+Enter");
  await expect(labels.getByLabel("Key").last()).toHaveAccessibleDescription(/given twice/);
  await inspect(page, "map", labels);

  await labels.getByLabel("Value").first().fill("1");
  await labels.getByLabel("Key").last().fill("half");
  await page.keyboard.press("Control+Enter");
  await expect(page).toHaveURL(/\/runs\//);
  const { input } = await host.api<Run>("GET", new URL(page.url()).pathname);
  expect(input).toEqual({ goal: "地图", files: [], labels: { A: "1", half: "" } });
});

test("pasted JSON that the fields would change stays JSON, and is not dropped unasked", async ({ page }) => {
  await button(page, "New run").click();
  const form = dialog(page);
  await form.getByLabel("Workflow").selectOption("review");
  await button(form, "Edit as JSON").click();
  const pasted = '{"goal": "g", "ticket": "7", "flies": []}';
  await form.getByLabel("Input as JSON").fill(pasted);
  await button(form, "Back to the fields").click();
  await expect(form.getByRole("alert")).toContainText("ticket must be a number; flies is not a field");

  const asked = page.waitForEvent("dialog");
  await page.close({ runBeforeUnload: true });
  await (await asked).dismiss();
  await expect(form.getByLabel("Input as JSON")).toHaveValue(pasted);

  await form.getByText("Workspace, budget and sessions").click();
  await form.getByLabel("Budget in USD").pressSequentially("0,5");
  await form.getByText("Workspace, budget and sessions").click();
  await button(form, "Start run").click();
  await expect(form.getByLabel("Budget in USD")).toBeVisible();
});

test("a run whose reply was lost is not passed off as an edited one", async ({ page, host }) => {
  await button(page, "New run").click();
  const form = dialog(page);
  await form.getByLabel("Workflow").selectOption("survey");
  await form.getByLabel("Run title").fill("Unsure first");
  await loseReply(page, "**/api/workflows/survey/runs");
  await button(form, "Start run").click();
  await expect(form.getByRole("alert")).toContainText("may or may not have been done");
  await form.getByLabel("Run title").fill("Unsure second");
  await button(form, "Start run").click();
  await expect(form.getByRole("alert")).toContainText("An earlier try did start run");
  await confirm(page, "Start run");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Unsure second");
  await expect.poll(async () => (await host.api<RunList>("GET", "/runs?q=Unsure")).runs.length).toBe(2);
});

test("no default lifts a cap", async ({ page, host }) => {
  const workspace = `${host.dir}/targets`;
  const first = await host.api<Run>("POST", "/workflows/survey/runs", { workspace, budget_usd: 2.5 });
  await page.goto(`/runs/${first.id}`);
  await choose(page, "Run again");
  await expect(dialog(page).getByLabel("Budget in USD")).toBeVisible();
  await confirm(page, "Start run");
  await expect(page).not.toHaveURL(`/runs/${first.id}`);
  expect(await host.api("GET", new URL(page.url()).pathname)).toMatchObject({ workspace, budget_usd: 2.5 });

  await host.api("PUT", "/pools/taken", { capacity: 1 });
  await link(page, "Pools").click();
  await button(page, "New pool").click();
  await dialog(page).getByLabel("Name").fill("taken");
  await dialog(page).getByLabel("Capacity").fill("9");
  await button(dialog(page), "Save").click();
  await expect(dialog(page).getByRole("alert")).toContainText("There is already a pool taken");
  expect((await host.api<PoolList>("GET", "/pools")).pools).toContainEqual(
    expect.objectContaining({ name: "taken", capacity: 1 }),
  );

  await host.api("PUT", "/workflows/chat", { pool: "taken", persist: true });
  await host.api("DELETE", "/workflows/chat");
  await page.goto("/library");
  await button(page, "Add workflow").click();
  await dialog(page).getByLabel("Target").fill("targets/small:Chat");
  await confirm(page, "Add");
  expect((await host.api<Workflow>("GET", "/workflows/chat")).pool).toBe("taken");
  await host.api("PUT", "/workflows/chat", { pool: "", persist: true });
});

test("a question that someone else answers keeps its place, and one that has moved takes no click", async ({
  page,
  host,
}) => {
  const open = async (run: string) => (await host.api<RequestList>("GET", `/requests?run=${run}`)).requests;
  const runs = [];
  for (const title of ["Upper", "Lower"]) {
    runs.push(await host.submit("chat", title, "Deploy"));
    await host.until(runs.at(-1) ?? "", "waiting");
  }
  const [upper = "", lower = ""] = runs;
  await page.goto("/inbox");
  const allow = (title: string) => button(page.getByRole("article").filter({ hasText: title }), "Allow");
  await expect(allow("Lower")).toBeEnabled();
  const place = await allow("Lower").boundingBox();
  await allow("Upper").hover();
  await host.api("POST", `/requests/${(await open(upper))[0]?.id ?? ""}/answer`, { value: "deny" });
  await expect(page.getByRole("status").filter({ hasText: "Answered by admin" })).toContainText("deny");
  expect(await allow("Lower").boundingBox()).toEqual(place);
  await inspect(page, "closed-question", allow("Lower"));

  // A click comes just as the card has been pushed down.
  await expect(allow("Lower")).toBeEnabled();
  const answers = await hold(page, "**/api/requests/*/answer");
  await allow("Lower").evaluate(async (allow: HTMLElement) => {
    const until = async (disabled: string) => {
      do await new Promise(requestAnimationFrame);
      while (allow.ariaDisabled !== disabled);
    };
    await until("false");
    document.querySelector("main")?.prepend(Object.assign(document.createElement("h2"), { textContent: "A banner" }));
    await until("true");
    allow.click();
  });
  await expect(allow("Lower")).toBeEnabled();
  expect(answers.requests).toBe(0);
  answers.release();
  await page.mouse.move(0, 0);
  await expect(page.getByText("Answered by")).toBeHidden();
  await allow("Lower").click();
  await host.until(lower, "completed");
});

test("an answer is never empty by accident, and one whose reply was lost is known to have arrived", async ({
  page,
  host,
}) => {
  await page.goto(`/runs/${await host.submit("survey", "Careful")}`);
  await button(page, "Send answer").click();
  await expect(page.getByLabel("Your answer")).toHaveAccessibleDescription(/is required/);
  await page.getByLabel("Your answer").fill("Aurora");
  await loseReply(page, "**/api/requests/*/answer");
  await button(page, "Send answer").click();
  await expect(page.getByText("Your answer has arrived.")).toBeVisible();
  await button(page, "Dismiss").click();

  await loseReply(page, "**/api/requests/*/answer");
  await button(page, "beta").click();
  await expect(page.getByText("Your answer has arrived.")).toBeVisible();
});

test("a verb acts once, and its failure outlasts its dialog", async ({ page, host }) => {
  const id = await host.submit("survey", "Once");
  await page.goto(`/runs/${id}`);
  const pauses = await hold(page, "**/api/runs/*/pause");
  await button(page, "Pause").dblclick();
  await expect(button(page, "Pause")).toBeDisabled();
  await button(page, "Pause").press("Enter");
  pauses.release();
  await expect(runStatus(page)).toHaveText("Paused");
  expect(pauses.requests).toBe(1);

  const cancels = await hold(page, "**/api/runs/*/cancel");
  await choose(page, "Cancel run");
  await button(dialog(page), "Cancel run").click();
  await button(dialog(page), "Close").click();
  await host.api("POST", `/runs/${id}/cancel`);
  cancels.release();
  await inspect(page, "late-failure", page.getByText(/cannot cancel run/));
});

test("a failure links to its task, and a retry keeps the filters", async ({ page, host }) => {
  host.edit("kept.go.fail");
  const id = await host.submit("review", "Filtered", { goal: "g", files: ["kept.go"] });
  await host.until(id, "failed");
  host.remove("kept.go.fail");
  await page.goto(`/runs/${id}`);
  await link(page, "Task t2").click();
  await expect(region(page, "Tasks").locator("[aria-current=true]")).toContainText("t2");
  await page.goto(`/runs/${id}?status=dead_letter&task=t2`);
  await button(page, "Retry").click();
  await expect(runStatus(page)).toHaveText("Waiting");
  await expect(page.getByLabel("Task status")).toHaveValue("dead_letter");
  await expect(region(page, "Tasks")).toHaveCount(0);
});
