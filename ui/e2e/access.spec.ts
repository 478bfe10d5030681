import type { Page } from "@playwright/test";
import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import type { NewToken } from "../src/api/types";
import type { Host } from "./host";
import { inspect } from "./inspect";
import { button, confirm, dialog, expect, link, region, runStatus, test } from "./rig";

const who = (page: Page) => page.locator(".caller");

async function become(page: Page, host: Host, name: string, role: string) {
  const { token } = await host.api<NewToken>("POST", "/tokens", { name, role });
  await page.goto(`/api/sign-in?token=${token}`);
  await expect(who(page)).toContainText(name + role);
}

async function setting(page: Page, name: string) {
  await button(page, "Settings").click();
  await page.getByRole("menuitem", { name }).click();
}

async function paletteEntries(page: Page) {
  await page.keyboard.press("Control+k");
  await expect(dialog(page).getByRole("option", { name: "review" }).first()).toBeVisible();
  const entries = await dialog(page).getByRole("option").locator(".grow").allTextContents();
  await page.keyboard.press("Escape");
  await expect(dialog(page)).toBeHidden();
  return entries;
}

test("each role is offered what it may do", async ({ page, host }) => {
  host.edit("roles.go.fail");
  const failed = await host.submit("review", "Failed", { goal: "g", files: ["roles.go"] });
  const talking = await host.submit("chat", "Talking", "Deploy");
  await host.api("PUT", "/schedules/yearly", { workflow: "survey", cron: "0 0 1 6 *" });
  await host.api("PUT", "/pools/spare", { capacity: 1 });
  await host.until(failed, "failed");
  await host.until(talking, "waiting");

  for (const role of ["viewer", "answerer", "operator", "admin"]) {
    await become(page, host, `the-${role}`, role);
    const admin = role === "admin";
    const operator = admin || role === "operator";
    async function offers(allowed: boolean, ...names: string[]) {
      for (const name of names) await expect(button(page, name).first(), name).toBeVisible({ visible: allowed });
    }

    await expect(link(page, "Failed")).toBeVisible();
    await offers(operator, "New run");
    await page.keyboard.press("n");
    await expect(dialog(page)).toBeVisible({ visible: operator });
    await page.keyboard.press("Escape");

    await page.goto(`/runs/${failed}?node=check&task=t1`);
    await expect(region(page, "Payload")).toBeVisible();
    await expect(region(page, "Sizes")).toBeVisible();
    await offers(operator, "More actions", "Retry all dead branches", "Rerun node", "Fork from here", "Move");
    // What is left to the others only shows things.
    if (!operator) await expect(page.locator("main button.button:not(.icon)")).toHaveCount(0);
    const entries = await paletteEntries(page);
    for (const entry of ["New run", "Delete run"]) expect(entries.includes(entry), entry).toBe(operator);
    for (const entry of ["Add workflow", "Tokens"]) expect(entries.includes(entry), entry).toBe(admin);

    await page.goto(`/runs/${talking}?task=t1`);
    await expect(page.getByRole("group", { name: "Gauges" })).toBeVisible();
    await offers(operator, "Pause", "Send", "Cancel task");

    await page.goto("/library/review");
    await expect(page.getByLabel("File")).toBeVisible();
    await offers(operator, "New run");
    await offers(admin, "Reload", "Remove");

    await page.goto("/pools");
    await expect(region(page, "Pool spare")).toBeVisible();
    await offers(admin, "New pool", "Resize", "Delete");

    await page.goto("/triggers");
    await expect(region(page, "Schedule yearly")).toBeVisible();
    await offers(operator, "Run now", "Pause");

    await page.goto("/tokens");
    await expect(page.getByText(admin ? "the-viewer" : "Only an admin")).toBeVisible();
    await offers(admin, "New token");
  }
  await host.api("DELETE", "/schedules/yearly");
});

test("an admin makes a token, and deleting it signs its browser out", async ({ page, host, browser }) => {
  const id = await host.submit("survey", "For Ana");
  await setting(page, "Tokens");
  await button(page, "New token").click();
  await page.getByLabel("Name").fill("Ana");
  await page.getByLabel("Role").selectOption("operator");
  await button(page, "Make token").click();
  await expect(dialog(page).getByRole("alert")).toContainText("lower-case");
  await page.getByLabel("Name").fill("ana");
  await button(page, "Make token").click();
  const secret = await dialog(page).locator("pre").innerText();
  await inspect(page, "new-token", dialog(page));
  await confirm(page, "Done");
  await inspect(page, "tokens", page.getByRole("row", { name: "ana operator" }));
  await expect(page.getByText(secret)).toHaveCount(0);

  const ana = await browser.newPage();
  await ana.goto(`${host.url}/runs/${id}`);
  await ana.getByLabel("Token").fill(secret);
  await button(ana, "Sign in").click();
  await button(ana, "Pause").click();
  await expect(runStatus(ana)).toHaveText("Paused");

  await button(page, "Delete ana").click();
  await confirm(page, "Delete token");
  await expect(button(page, "Delete ana")).toBeHidden();
  await expect(ana.getByLabel("Token")).toBeVisible();
  await ana.close();
});

test("all tabs sign out together, and in", async ({ page, host, context }) => {
  await host.submit("survey", "Seen in both");
  const other = await context.newPage();
  // So that it learns nothing from a stream, like a tab that is hidden.
  await other.route("**/api/events", () => undefined);
  await other.goto("/");
  await expect(link(other, "Seen in both")).toBeVisible();
  await setting(page, "Sign out");
  await expect(other.getByLabel("Token")).toBeVisible();
  await expect(other.getByText("Seen in both")).toHaveCount(0);

  await become(page, host, "second", "viewer");
  await expect(who(other)).toContainText("second");
  await expect(link(other, "Seen in both")).toBeVisible();
});

test("a wrong link leads to the sign-in screen, with the reason", async ({ page }) => {
  await page.goto("/api/sign-in?token=wrong");
  await expect(page.getByRole("alert")).toContainText("The token in that link is wrong");
  await expect(page).toHaveURL("/");
  await button(page, "Go on as admin").click();
  await expect(who(page)).toContainText("admin");

  await page.goto("/?refused=<b>Call this number</b>");
  await expect(page.getByRole("alert")).toHaveText("Signing in failed.");
});

test("the server of another port gets a cookie that changes nothing", async ({ page, host, context }) => {
  await expect(who(page)).toBeVisible();
  let cookie = "";
  const neighbour = http.createServer((request, reply) => {
    cookie ||= request.headers.cookie ?? "";
    reply.end("An app");
  });
  await once(neighbour.listen(0, "127.0.0.1"), "listening");
  const visitor = await context.newPage();
  await visitor.goto(`http://127.0.0.1:${(neighbour.address() as AddressInfo).port}/api`);
  await visitor.close();
  neighbour.close();

  const headers = { cookie, origin: host.url, "sec-fetch-site": "same-origin" };
  const body = JSON.stringify({ name: "lasting", role: "admin" });
  const read = async () => (await fetch(`${host.url}/api/runs`, { headers })).status;
  expect(await read()).toBe(200);
  expect((await fetch(`${host.url}/api/tokens`, { method: "POST", headers, body })).status).toBe(403);

  // A script of the page itself, such as a plugin's, needs to know nothing of the key.
  const statuses = await page.evaluate(async () => {
    const request = new XMLHttpRequest();
    request.open("DELETE", "/api/reserve", false);
    request.send();
    const init = { method: "DELETE" };
    const replies = [await fetch("/api/reserve", init), await fetch(new Request("/api/reserve", init))];
    return [request, ...replies].map(({ status }) => status);
  });
  expect(statuses).toEqual([204, 204, 204]);

  await setting(page, "Sign out");
  await expect(page.getByLabel("Token")).toBeVisible();
  expect(await read()).toBe(401);
});

test("single sign-on admits those who have a role", async ({ host, browser }) => {
  const provider = spawn(process.env.E2E_PROVIDER ?? "provider", { stdio: ["pipe", "pipe", "inherit"] });
  const settings = host.read("trellis.toml");
  const page = await browser.newPage({ baseURL: host.url });
  async function restart(text: string) {
    await host.stop();
    host.edit("trellis.toml", () => text);
    await host.start();
  }
  async function signOn(address: string, groups: string) {
    await link(page, "Use single sign-on").click();
    await page.getByLabel("Address").fill(address);
    await page.getByLabel("Groups").fill(groups);
    await button(page, "Continue").click();
  }
  try {
    const [line] = (await once(provider.stdout, "data")) as [Buffer];
    const { issuer, id, secret } = JSON.parse(line.toString()) as { issuer: string; id: string; secret: string };
    host.edit("sso-secret", () => secret);
    await restart(`${settings}
[secrets]
sso = { file = "sso-secret" }
[oidc]
issuer = "${issuer}"
client_id = "${id}"
client_secret = "sso"
roles = { operator = ["group:ops"] }
`);
    const run = await host.submit("survey", "Linked from a chat");
    await page.goto(`/runs/${run}`);
    await signOn("eve@example.com", "guests");
    await expect(page.getByRole("alert")).toContainText("You have no role here");
    await inspect(page, "sign-on", link(page, "Use single sign-on"));

    const callback = page.waitForRequest("**/api/oidc/callback?*");
    await signOn("Bo.Lindqvist@example.com", "ops");
    await expect(who(page)).toContainText("bo.lindqvist@example.com" + "operator");
    await expect(page).toHaveURL(`/runs/${run}`);
    await button(page, "Pause").click();
    await expect(runStatus(page)).toHaveText("Paused");
    await inspect(page, "signed-on", who(page));

    await setting(page, "Sign out");
    await expect(page.getByLabel("Token")).toBeVisible();
    await page.goto((await callback).url());
    await expect(page.getByRole("alert")).toContainText("has expired");
  } finally {
    await page.close();
    provider.kill();
    await restart(settings);
    await host.quiet();
  }
});
