import { test as base, expect, type Locator, type Page } from "@playwright/test";
import { Host } from "./host";

export { expect };

/** Tests share one host. Each gets a page that is signed in, and fails if that throws, breaks the policy or leaves the origin. */
export const test = base.extend<object, { host: Host }>({
  host: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
    async ({}, use) => {
      const host = new Host();
      try {
        await host.start();
        await use(host);
      } finally {
        await host.stop();
        host.remove(".");
      }
    },
    { scope: "worker", timeout: 600_000 },
  ],
  baseURL: ({ host }, use) => use(host.url),
  async page({ page, host }, use, info) {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => {
      if (message.text().includes("Content Security Policy")) faults.push(message.text());
    });
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== host.url) faults.push(`a request for ${request.url()}`);
    });
    await page.goto(`/api/sign-in?token=${host.token}`);
    await use(page);
    if (info.status !== info.expectedStatus) console.log(host.log.slice(-5000));
    expect(faults).toEqual([]);
    await host.quiet();
  },
});

export const button = (scope: Page | Locator, name: string) => scope.getByRole("button", { name, exact: true });
export const link = (scope: Page | Locator, name: string) => scope.getByRole("link", { name, exact: true });
export const region = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const dialog = (page: Page) => page.getByRole("dialog");
export const node = (page: Page, name: string) =>
  region(page, "Graph")
    .getByRole("button")
    .filter({ has: page.getByText(name, { exact: true }) });
export const runStatus = (page: Page) => page.locator(".page-title .status");

/** Picks an item of a run's menu. */
export async function choose(page: Page, name: string) {
  await button(page, "More actions").click();
  await page.getByRole("menuitem", { name }).click();
}

/** Presses a dialog's button, and waits until that has been carried out. */
export async function confirm(page: Page, verb: string) {
  await button(dialog(page), verb).click();
  await expect(dialog(page)).toBeHidden();
}

/** Holds the requests for a route until `release` is called, and counts them. */
export async function hold(page: Page, route: string) {
  let release = () => undefined as unknown;
  const released = new Promise<void>((resolve) => (release = resolve));
  const held = { requests: 0, release };
  await page.route(route, async (request) => {
    held.requests++;
    await released;
    await request.continue();
  });
  return held;
}
