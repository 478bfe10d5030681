// What a person has to read is in view and can be told apart, and a verb acts on what they have read.
import type { RequestList, Run, TaskList } from "../src/api/types";
import { inspect } from "./inspect";
import { button, confirm, dialog, expect, hold, link, node, region, runStatus, test } from "./rig";

test.beforeAll(({ host }) => host.api("POST", "/workflows", { target: "targets/parts:Workflow" }));
test.afterAll(({ host }) => host.api("DELETE", "/workflows/parts"));

test("a dead branch is found among many, and is the one that runs again", async ({ page, host }) => {
  for (const part of [0, 55]) host.edit(`part-${part}.fail`);
  const id = await host.submit("parts", "Sixty parts", { parts: 60 });
  await host.until(id, "failed");
  await page.goto(`/runs/${id}`);
  await expect(page.getByRole("alert")).toContainText("broken");
  await expect(region(page, "Graph")).toBeInViewport({ ratio: 1 });
  const face = node(page, "build").locator(".node-face");
  await expect(face).toHaveAttribute("data-status", "dead_letter");
  const row = (text: string) => region(page, "Tasks").getByRole("link").filter({ hasText: text });
  await expect(row("split")).toContainText('{"parts":60}');

  await page.goto(`/runs/${id}?task=t57`);
  await expect(row("t57")).toBeInViewport();
  await expect(region(page, "Task t57").getByRole("heading", { level: 2 })).toBeInViewport();
  await expect(row("t57").getByText('{"name":"part-55"')).toBeVisible();
  await inspect(page, "previews", region(page, "Task t57"));

  for (const part of [0, 55]) host.remove(`part-${part}.fail`);
  await button(page, "Move").click();
  await dialog(page).getByLabel("Node").selectOption("build");
  await confirm(page, "Move task");
  await expect(face).toContainText("1 failed · 59 done · 1 replaced");
  await node(page, "build").click();
  await button(page, "Rerun node").click();
  await expect(dialog(page).getByRole("option", { selected: true })).toHaveText("1 failed task");
  await confirm(page, "Rerun");
  await expect(runStatus(page)).toHaveText("Completed");
  await expect(face).toContainText("60 done · 1 replaced");
  await expect(face).toHaveAttribute("data-status", "done");
  const { tasks } = await host.api<TaskList>("GET", `/runs/${id}/tasks`);
  expect(tasks.filter((task) => task.attempt > 1).map((task) => task.id)).toEqual(["t2"]);
  await page.getByLabel("Task status").selectOption("dead_letter");
  await expect(row("t57").getByRole("img")).toHaveAccessibleName("Replaced");

  // The reply to the first press is lost.
  await page.goto(`/runs/${id}?node=count`);
  await page.route("**/rerun", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await button(page, "Rerun node").click();
  await button(dialog(page), "Rerun").click();
  await expect(dialog(page)).toContainText("may or may not have been done");
  await host.until(id, "completed");
  await confirm(page, "Rerun");
  expect((await host.api<TaskList>("GET", `/runs/${id}/tasks`)).tasks).toHaveLength(tasks.length + 1);

  await page.setViewportSize({ width: 390, height: 844 });
  await page.goto("/?q=Sixty");
  await expect(page.locator(".runs tbody").getByText("parts", { exact: true })).toBeVisible();
});

test("durations are typed as text, panels are legible, and actions act once and follow a reload", async ({
  page,
  host,
}) => {
  await button(page, "New run").click();
  const form = dialog(page);
  await form.getByLabel("Workflow").selectOption("parts");
  await form.getByRole("textbox", { name: "Parts" }).fill("1");
  await form.getByLabel("Patience").fill("5 minutes");
  await button(form, "Start run").click();
  await expect(form.getByLabel("Patience")).toHaveAccessibleDescription(/must be a duration, such as/);
  await expect(form.getByLabel("Patience")).not.toHaveAttribute("inputmode");
  await form.getByLabel("Patience").fill("5m");
  await confirm(page, "Start run");
  await expect(runStatus(page)).toHaveText("Completed");
  expect((await host.api<Run>("GET", new URL(page.url()).pathname)).input).toEqual({ parts: 1, patience: 300e9 });

  await link(page, "Notes").click();
  expect(await region(page, "Notes").getByRole("cell").innerText()).toBe("one\ntwo");
  await link(page, "Load").click();
  const chart = region(page, "Load");
  await inspect(page, "chart", chart.getByRole("img"));
  for (const width of [390, 1360]) {
    await page.setViewportSize({ width, height: 900 });
    await expect(chart.locator(".chart-labels")).toHaveAttribute("data-upright", String(width === 390));
    await expect(chart.locator(".chart-labels span")).toHaveCount(12);
  }
  const fills = await chart.locator("rect").evaluateAll((bars) => bars.map((bar) => getComputedStyle(bar).fill));
  expect(new Set(fills).size).toBe(8);

  const pokes = await hold(page, "**/actions/poke");
  await button(page, "Poke").dblclick();
  await expect(button(page, "Poke").locator(".spin")).toBeVisible();
  await button(page, "Poke").press("Enter");
  pokes.release();
  await expect(page.getByText("Poked")).toBeVisible();
  await expect(button(page, "Poke")).toBeEnabled();
  // The second click of a double one may come after the reply.
  await button(page, "Poke").dispatchEvent("click", { detail: 2 });

  await button(page, "Snooze").click();
  await expect(form.getByLabel("Length")).toBeVisible();
  host.edit("targets/parts/parts.go", (text) => text.replace('"length"', '"span"'));
  await host.api("PUT", "/workflows/parts", {});
  await form.getByLabel("Span").fill("1.5h");
  await confirm(page, "Snooze");
  await expect(page.getByText("Snoozed for 1h30m0s")).toBeVisible();
  expect(pokes.requests).toBe(1);
});

test("a permission to change a file is a diff, and a Deny that lost says so", async ({ page, host }) => {
  const id = await host.submit("chat", "Editing", "Change the files");
  await page.goto(`/runs/${id}`);
  const card = page.getByRole("article", { name: "Permission from talk" });
  await expect(card.locator(".diff-code-insert")).toHaveText(["# Plan", "<b>Ship</b>‹U+202E›"]);
  await expect(card).toContainText("PLAN.md Replaces all that the file holds");
  await expect(card).toContainText(/Write PLAN\.md‹U\+202E›.*a‹U\+3164›b/);
  await expect(card).not.toContainText(/[\u202e\u3164]/);
  await button(card, "Allow").click();

  await expect(card.locator(".diff-code-delete")).toHaveText(["tries := 1"]);
  await expect(card.locator(".diff-code-insert")).toHaveText(["tries := 3"]);
  await expect(card.getByText('"replace_all"').first()).toBeVisible();
  await expect(card.getByText('"old_string"')).toBeHidden();
  await inspect(page, "permission-diff", region(page, "Diff"));
  await card.getByText("The whole request").click();
  await expect(card.getByText('"old_string"')).toBeVisible();

  // The other answer comes while this one is on its way.
  await page.route("**/answer", async (route) => {
    const { requests } = await host.api<RequestList>("GET", `/requests?run=${id}`);
    await host.api("POST", `/requests/${requests[0]?.id ?? ""}/answer`, { value: "allow" });
    await route.continue();
  });
  await button(card, "Deny").click();
  await expect(card.getByRole("status")).toContainText(/What you gave here has not been recorded.*allow/);
});
