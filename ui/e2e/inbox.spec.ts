import { button, expect, link, test } from "./rig";

test("text, a choice and a confirmation are answered", async ({ page, host }) => {
  await link(page, "Inbox").click();
  await expect(page.getByText("Nothing is waiting for you")).toBeVisible();
  const id = await host.submit("survey", "Survey");
  await page.getByLabel("Your answer").fill("Two\nlines");
  await page.keyboard.press("Control+Enter");
  await button(page, "beta").click();
  await button(page, "No").click();
  await host.until(id, "completed");
  expect(await host.api("GET", `/runs/${id}`)).toMatchObject({ output: ["Two\nlines", "beta", false] });
});

test("what is being typed outlasts updates, other pages, a restart and its question", async ({ page, host }) => {
  const id = await host.submit("survey", "Typed into");
  await page.goto("/inbox");
  const box = page.getByRole("article").filter({ hasText: "Typed into" }).getByLabel("Your answer");
  await box.pressSequentially("Half a");
  await host.submit("survey", "Newcomer");
  await expect(page).toHaveTitle(/^\(2\) Inbox/);
  await page.keyboard.type(" thought");
  await expect(box).toHaveValue("Half a thought");

  await link(page, "Typed into").click();
  await expect(page.getByLabel("Your answer")).toHaveValue("Half a thought");
  await page.goBack();

  await host.stop();
  await expect(page.getByText("Disconnected from the server")).toBeVisible();
  // No event and no timer reads this view again.
  await button(page, "Settings").click();
  await page.getByRole("menuitem", { name: "Tokens" }).click();
  await expect(page.getByText("No reply came from the server")).toBeVisible();
  await host.start();
  await expect(page.getByText("No reply came from the server")).toBeHidden();
  await page.goBack();
  await expect(page.getByText("Disconnected from the server")).toBeHidden();
  await host.submit("survey", "After the restart");
  await expect(page.getByRole("article")).toHaveCount(3);
  await expect(box).toHaveValue("Half a thought");

  await host.api("POST", `/runs/${id}/cancel`);
  await expect(page.getByText(/^Withdrawn/)).toBeVisible();
  await expect(box).toHaveValue("Half a thought");
  await button(page, "Discard").click();
  await expect(page.getByRole("article")).toHaveCount(2);
});

test("a hidden tab counts a new question, and notifies", async ({ page, host, context }) => {
  await context.grantPermissions(["notifications"]);
  await link(page, "Inbox").click();
  await button(page, "Notify me").click();
  await expect(button(page, "Stop notifying")).toBeVisible();
  await expect(page.getByText("Nothing is waiting for you")).toBeVisible();
  // A headless browser has no desktop, and never hides a tab.
  const shown = await page.evaluateHandle(() => {
    const shown: string[] = [];
    window.Notification = new Proxy(Notification, {
      construct: (_, [title, { body }]: [string, { body: string }]) => (shown.push(`${title}: ${body}`), {}),
    });
    Object.defineProperties(document, { hidden: { value: true }, hasFocus: { value: () => false } });
    document.dispatchEvent(new Event("visibilitychange"));
    return shown;
  });
  await host.submit("survey", "Unseen");
  await expect(page).toHaveTitle(/^\(1\)/);
  await expect.poll(() => shown.jsonValue()).toEqual(["Unseen: What is the release called?"]);
});
