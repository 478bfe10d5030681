import type { Costs } from "../src/api/types";
import { inspect } from "./inspect";
import { expect, link, region, test } from "./rig";

test.use({ timezoneId: "Pacific/Auckland" });

test("costs are charted, and outlive their runs", async ({ page, host }) => {
  const kept = await host.submit("chat", "A dear one", "Spend");
  const deleted = await host.submit("chat", "Another", "Spend");
  for (const id of [kept, deleted]) await host.until(id, "completed");
  await host.api("DELETE", `/runs/${deleted}`);
  const { total } = await host.api<Costs>("GET", "/costs");
  const chat = (await host.api<Costs>("GET", "/costs?by=workflow")).rows.find((row) => row.workflow === "chat");

  await page.goto("/");
  await link(page, "Costs").click();
  const chart = region(page, "Cost by day");
  await expect(chart).toContainText(`$${total.cost_usd.toFixed(2)} for ${total.sessions} sessions`);
  await expect(chart.locator("title").filter({ hasText: "chat, " })).toHaveCount(30);
  await expect(page.getByRole("table", { name: "Cost by workflow" })).toContainText(
    `$${chat?.cost_usd.toFixed(2) ?? ""}`,
  );
  await expect(page.getByRole("table", { name: "Dearest runs" })).toContainText(`${deleted} (deleted)`);
  await expect(page.getByText("Pacific/Auckland")).toBeVisible();
  await inspect(page, "costs", chart);

  await page.getByLabel("Period").selectOption("week");
  await page.getByLabel("Split").selectOption("agent");
  await page.reload();
  await expect(region(page, "Cost by week").locator("rect").first()).toBeAttached();
  await expect(page.getByRole("table", { name: "Cost by agent" })).toBeVisible();
  await link(page, "A dear one").click();
  await expect(page).toHaveURL(`/runs/${kept}?tab=cost`);
});
