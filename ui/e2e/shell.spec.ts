import { button, dialog, expect, link, region, runStatus, test } from "./rig";

test("the link signs in, and so does the screen", async ({ page, host, context }) => {
  await expect(page).toHaveURL("/");
  expect(await context.cookies()).toMatchObject([{ httpOnly: true, sameSite: "Strict" }]);
  await button(page, "Settings").click();
  await page.getByRole("menuitem", { name: "Sign out" }).click();
  await expect(page.getByLabel("Token")).toBeVisible();

  await page.goto("/library");
  await page.getByLabel("Token").fill("wrong");
  await button(page, "Sign in").click();
  await expect(page.getByRole("alert")).toContainText("That token is wrong");
  await page.getByLabel("Token").fill(host.token);
  await button(page, "Sign in").click();
  await expect(link(page, "review")).toBeVisible();
});

test("the keyboard reaches sections, runs, verbs and themes", async ({ page, host }) => {
  const id = await host.submit("survey", "Find me by keys");
  await expect(link(page, "Find me by keys")).toBeVisible();
  await page.keyboard.press("j");
  await expect(link(page, "Find me by keys")).toBeFocused();
  await page.keyboard.type("gl");
  await expect(page).toHaveURL("/library");

  async function command(text: string) {
    await page.keyboard.press("Control+k");
    await dialog(page).getByRole("combobox").fill(text);
    await expect(dialog(page).getByRole("option", { selected: true })).toContainText(text);
    await page.keyboard.press("Enter");
    await expect(dialog(page)).toBeHidden();
  }
  await command("Find me by keys");
  await expect(page).toHaveURL(`/runs/${id}`);
  await expect(runStatus(page)).toHaveText("Waiting");
  await command("Pause");
  await expect(runStatus(page)).toHaveText("Paused");
  await command("Dark theme");
  await page.reload();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
});

test("markup stays text, and the policy forbids inline scripts", async ({ page, host }) => {
  const markup = `<img src=/planted onerror=alert(1)><b class=planted>bold</b>`;
  const goal = `${markup} [link](javascript:alert(2)) ![picture](/planted.png)`;
  const id = await host.submit("review", markup, { goal, files: [markup] });
  const planted = page.locator(`.planted, img[src*=planted], a[href^=javascript]`);
  await expect(link(page, markup)).toBeVisible();

  for (const [query, where] of [
    ["", page.getByRole("heading", { level: 1 })],
    ["", page.getByRole("article")],
    ["task=t1", region(page, "Payload")],
    ["task=t4", region(page, "Transcript").locator(".markdown").last()],
    ["tab=log", region(page, "Work log")],
    ["tab=panel-findings", region(page, "Findings")],
    ["tab=panel-summary", region(page, "Summary")],
    ["tab=panel-change", region(page, "Change")],
    ["node=check", region(page, "Sizes")],
  ] as const) {
    await page.goto(`/runs/${id}?${query}`);
    await expect(where).toContainText(markup);
    await expect(planted).toHaveCount(0);
  }

  // A page of its own, as the usual one fails its test at any breach of the policy.
  const other = await page.context().newPage();
  await other.goto("/");
  await expect(other.addScriptTag({ content: "document.title = 'ran'" })).rejects.toThrow("Content Security Policy");
});
