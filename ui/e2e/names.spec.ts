import type { RequestList } from "../src/api/types";
import { button, expect, link, region, test } from "./rig";

test("a question is for its approvers, and an answer that lost says who won", async ({ page, host }) => {
  await host.api("POST", "/workflows", { target: "targets/small:Gate" });
  const token = async (name: string) =>
    (await host.api<{ token: string }>("POST", "/tokens", { name, role: "answerer" })).token;
  const [ana, bo] = [await token("ana"), await token("bo")];
  const id = await host.submit("gate", "Gated");
  await host.until(id, "waiting");

  await link(page, "Inbox").click();
  await expect(page.getByText("Nothing is waiting for you")).toBeVisible();
  await page.getByLabel("Whose questions").selectOption({ label: "Waiting for anyone (1)" });
  await expect(page.getByText("Only ana or bo may answer this.")).toBeVisible();
  await expect(page.getByLabel("Your answer")).toBeHidden();
  await expect(page).toHaveTitle(/^Inbox/);

  await page.goto(`/api/sign-in?token=${ana}`);
  await page.goto(`/runs/${id}?tab=answers`);
  await expect(page).toHaveTitle(/^\(1\)/);
  await page.getByLabel("Your answer").fill("It is Friday");
  // The other answer comes while this one is on its way.
  await page.route("**/answer", async (route) => {
    const { requests } = await host.api<RequestList>("GET", `/requests?run=${id}`);
    const init = { method: "POST", headers: { Authorization: `Bearer ${bo}` }, body: '{"value": "<b>Green</b>"}' };
    expect((await fetch(`${host.url}/api/requests/${requests[0]?.id ?? ""}/answer`, init)).ok).toBe(true);
    await route.continue();
  });
  await button(page, "Send answer").click();
  await expect(page.getByRole("article", { name: "Question from approve", exact: true })).toContainText(
    "Answered by bo",
  );
  await expect(page.getByLabel("Your answer")).toHaveValue("It is Friday");
  await expect(page.getByRole("article", { name: "Closed question" })).toContainText(/Answered by bo.*<b>Green<\/b>/);

  await link(page, "Log").click();
  await expect(region(page, "Work log")).toContainText(/admin started the run.*bo answered "Why deploy\?"/);
  await host.api("DELETE", "/workflows/gate");
  for (const name of ["ana", "bo"]) await host.api("DELETE", `/tokens/${name}`);
});
