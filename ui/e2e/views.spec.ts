import type { Locator } from "@playwright/test";
import { inspect } from "./inspect";
import { button, dialog, link, node, region, test } from "./rig";

test("every view is accessible, and fits a phone", async ({ page, host, context }) => {
  test.slow();
  const files = ["client.go", "retry.go", "backoff.go", "transport.go"];
  const review = (title: string, more: string[] = []) =>
    host.submit("review", title, { goal: title, files: [...files, ...more] });
  host.edit("parser.go.fail");
  host.edit("limiter.go.hold");
  const failed = await review("Upgrade the config parser", ["parser.go"]);
  const running = await review("Limit the rate of uploads", ["limiter.go"]);
  const waiting = await review("Retry failed requests with back-off");
  await host.until(await host.submit("chat", "Tidy the changelog", "Tidy the changelog"), "completed");
  await host.submit("chat", "Deploy to staging", "Deploy");
  await host.api("PUT", "/pools/agents", { capacity: 0 });
  await host.api("PUT", "/workflows/survey", { pool: "agents" });
  for (const title of ["Name the spring release", "Name the hotfix"]) await host.submit("survey", title);
  await host.until(failed, "failed");
  await host.until(waiting, "waiting");

  async function visit(name: string, url: string, shown: Locator) {
    await page.goto(url);
    await inspect(page, name, shown);
  }

  await visit("runs", "/", link(page, "Name the hotfix"));
  await page.keyboard.press("Control+k");
  await inspect(page, "palette", dialog(page));
  await visit("inbox", "/inbox", button(page, "Allow"));
  await visit("transcript", `/runs/${waiting}?task=t7`, region(page, "Transcript").getByText("The tests pass"));
  await visit("running", `/runs/${running}?node=check`, node(page, "collect").getByText("4 of 5"));
  await visit("failed", `/runs/${failed}?task=t6`, region(page, "Payload"));
  await visit("log", `/runs/${failed}?tab=log`, region(page, "Work log"));
  await visit("table", `/runs/${failed}?tab=panel-findings`, page.getByRole("table"));
  await visit("cost", `/runs/${waiting}?tab=cost`, page.getByRole("table"));
  await visit("library", "/library", link(page, "review"));
  await visit("workflow", "/library/review", page.getByLabel("File"));
  await button(page, "New run").click();
  for (const list of ["Files", "Files", "Labels"]) await button(page.getByRole("group", { name: list }), "Add").click();
  await button(page, "Start run").click();
  await inspect(page, "new-run", dialog(page).getByRole("alert"));
  await visit("pane", "/library/review?tab=panel-trend", region(page, "Trend"));
  await visit("pools", "/pools", link(page, "Name the hotfix"));
  await context.clearCookies();
  await visit("sign-in", "/", page.getByLabel("Token"));
  await host.api("PUT", "/workflows/survey", { pool: "" });
});
