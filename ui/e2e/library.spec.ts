import type { RequestList } from "../src/api/types";
import { inspect } from "./inspect";
import { button, confirm, dialog, expect, hold, link, node, region, runStatus, test } from "./rig";

const source = (body: string) => `package late

import (
	"context"

	"github.com/trellis-flow/trellis/graph"
)

var Workflow = graph.New("late", graph.Node(first, graph.Start()))

func first(ctx context.Context) (bool, error) { return ${body} }
`;

test("a workflow is added, reloaded and removed, and another page follows", async ({ page, host, context }) => {
  const other = await context.newPage();
  await other.goto("/");
  await button(other, "New run").click();
  const choice = dialog(other).getByRole("option", { name: "late" });

  host.edit("targets/late.go", () => source("missing(), absent"));
  await link(page, "Library").click();
  await button(page, "Add workflow").click();
  await dialog(page).getByLabel("Target").fill("targets/late.go:Workflow");
  await button(dialog(page), "Add").click();
  await expect(dialog(page).getByRole("alert")).toContainText(/late.go:11.*undefined: missing[^]*undefined: absent/);
  host.edit("targets/late.go", () => source('graph.Ask[bool](ctx, "Old?")'));
  await confirm(page, "Add");
  await expect(choice).toHaveCount(1);

  await link(page, "late").click();
  await expect(node(page, "first")).toBeVisible();
  await expect(page.locator(".source")).toContainText("Old?");
  host.edit("targets/late.go", (text) => text.replace("Old?", "New?").replaceAll("first", "renamed"));
  await button(page, "Reload").click();
  await confirm(page, "Reload");
  await expect(node(page, "renamed")).toBeVisible();
  await expect(page.locator(".source")).toContainText("New?");

  // A reload fails after its dialog has been closed.
  host.edit("targets/late.go", (text) => `${text}var _ = tooLate\n`);
  const reloads = await hold(page, "**/api/workflows/late");
  await button(page, "Reload").click();
  await button(dialog(page), "Reload").click();
  await button(dialog(page), "Close").click();
  reloads.release();
  await expect(page.getByRole("listitem").filter({ hasText: "Reload late" })).toContainText("undefined: tooLate");
  host.edit("targets/late.go", (text) => text.replace("var _ = tooLate\n", ""));

  await dialog(other).getByLabel("Workflow").selectOption("late");
  await confirm(other, "Start run");
  await expect(runStatus(other)).toHaveText("Waiting");
  await button(page, "Remove").click();
  await confirm(page, "Remove");
  await expect(link(page, "review")).toBeVisible();
  await expect(link(page, "late")).toBeHidden();
  await expect(other.getByText("unregistered")).toBeVisible();
  await host.api("POST", "/workflows", { target: "targets/late.go:Workflow" });
  await expect(other.getByText("unregistered")).toBeHidden();
  await host.api("DELETE", "/workflows/late");
});

test("a plugin's panels and action work, and a change to its script asks for a reload", async ({ page, host }) => {
  host.edit("two.go.hold");
  await page.goto(`/runs/${await host.submit("review", "Plugged", { goal: "g", files: ["one.go", "two.go"] })}`);
  await link(page, "Findings").click();
  await expect(region(page, "Findings").getByRole("cell")).toHaveText(["one.go", "102"]);
  host.remove("two.go.hold");
  await expect(region(page, "Findings").getByRole("cell")).toHaveText(["one.go", "102", "two.go", "102"]);
  await node(page, "check").click();
  await expect(region(page, "Sizes").getByRole("img")).toHaveAccessibleName("one.go: 102; two.go: 102");

  await button(page, "Recheck a file").click();
  await dialog(page).getByRole("textbox").fill("notes.txt");
  await button(dialog(page), "Recheck a file").click();
  await expect(dialog(page).getByRole("textbox")).toHaveAccessibleDescription(/is no Go file/);
  await dialog(page).getByRole("textbox").fill("three.go");
  await confirm(page, "Recheck a file");
  await expect(page.getByText(/^Started \w{12}$/)).toBeVisible();

  await link(page, "Gauge").click();
  await expect(region(page, "Gauge")).toHaveText("2 files measured");
  const trend = page.getByRole("navigation", { name: "Workflow panels" }).getByText("Trend");
  await host.api("DELETE", "/workflows/review");
  await expect(trend).toBeHidden();
  await host.api("POST", "/workflows", { target: "targets/review:Workflow" });
  await expect(trend).toBeVisible();
  await expect(button(page, "Reload the page")).toBeHidden();

  host.edit("targets/review/gauge.js", (text) => text.replace("measured", "weighed"));
  await host.api("PUT", "/workflows/review", {});
  await Promise.all([page.waitForEvent("load", { timeout: 0 }), button(page, "Reload the page").click()]);
  await expect(region(page, "Gauge")).toHaveText("2 files weighed");
  await expect(button(page, "Reload the page")).toBeHidden();
});

test("a queue keeps the focus and shows who goes first, and its pool is deleted once unused", async ({
  page,
  host,
}) => {
  await host.api("PUT", "/pools/brief", { capacity: 1 });
  await host.api("PUT", "/workflows/survey", { pool: "brief", persist: true });
  const asked = await host.submit("survey", "Asked");
  await host.until(asked, "waiting");
  await host.api("PUT", "/pools/brief", { capacity: 0 });
  const runs = [asked, await host.submit("survey", "Second"), await host.submit("survey", "Third")];
  const { requests } = await host.api<RequestList>("GET", `/requests?run=${asked}`);
  await host.api("POST", `/requests/${requests[0]?.id ?? ""}/answer`, { value: "Aurora" });

  await link(page, "Pools").click();
  const rows = region(page, "Queue of brief").getByRole("listitem");
  await expect(rows).toHaveText([/Asked.*goes first/, /Second.*waiting/, /Third.*waiting/]);
  const down = button(rows.filter({ hasText: "Asked" }), "Move down");
  await down.press("Enter");
  await expect(rows).toHaveText([/Second/, /Asked/, /Third/]);
  await page.keyboard.press("Enter");
  await expect(rows).toHaveText([/Second/, /Third/, /Asked.*goes first/]);
  await expect(down).toBeDisabled();
  await expect(down).toBeFocused();
  await inspect(page, "woken", down);

  await button(region(page, "Pool brief"), "Delete").click();
  await button(dialog(page), "Delete").click();
  await expect(dialog(page).getByRole("alert")).toContainText("has workflows (survey)");
  for (const id of runs) {
    await host.api("POST", `/runs/${id}/cancel`);
    await host.until(id, "cancelled");
  }
  await host.api("PUT", "/workflows/survey", { pool: "", persist: true });
  await button(dialog(page), "Delete").click();
  await expect(dialog(page).getByRole("alert")).toContainText("would come back");
  await dialog(page).getByLabel("Also delete it from trellis.toml").check();
  await confirm(page, "Delete");
  await expect(region(page, "Pool brief")).toBeHidden();
  expect(host.read("trellis.toml")).not.toContain("brief");
});

test("a broken save is shown until it is mended, and a removal says that it will not last", async ({ page, host }) => {
  host.edit("flows/late.go", () => source("missing, nil"));
  await host.stop();
  await host.start("--watch");
  try {
    await page.goto("/library");
    const alert = page.getByRole("alert");
    await expect(alert).toContainText(/flows\/late.go was not added[^]*undefined: missing/);
    host.edit("flows/late.go", () => source("true, nil"));
    await expect(link(page, "late")).toBeVisible();
    await expect(alert).toHaveCount(0);

    host.edit("flows/late.go", () => source("absent, nil"));
    const older = /The older version, \w+, still serves[^]*undefined: absent/;
    await expect(alert).toContainText(older);
    await inspect(page, "broken-save", alert);
    await link(page, "late").click();
    await expect(node(page, "first")).toBeVisible();
    await expect(alert).toContainText(older);
    await button(page, "New run").click();
    await expect(dialog(page).getByRole("alert")).toContainText(older);
    host.edit("flows/late.go", () => source("false, nil"));
    await expect(dialog(page).getByRole("alert")).toHaveCount(0);
    await button(dialog(page), "Close").click();

    await button(page, "Remove").click();
    await dialog(page).getByLabel("Also delete it from trellis.toml").check();
    await confirm(page, "Remove");
    await expect(page.getByText("It comes back when the host starts, from flows/late.go.")).toBeVisible();
  } finally {
    await host.stop();
    host.remove("flows");
    await host.start();
  }
});
