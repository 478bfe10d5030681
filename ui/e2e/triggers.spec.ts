import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { Host } from "./host";
import { inspect } from "./inspect";
import { button, expect, link, region, runStatus, test as base } from "./rig";

const secret = "the-secret-of-the-hook";
/** The chat server replies with `status`, and keeps what it has taken. */
const chat = { status: 200, taken: [] as { type: string; url: string }[] };

// These need settings of their own, and so a host of their own.
const test = base.extend<object, { host: Host }>({
  host: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
    async ({}, use) => {
      const server = http.createServer((request, reply) => {
        let body = "";
        request.on("data", (data: Buffer) => (body += data.toString()));
        request.on("end", () => {
          if (chat.status === 200) chat.taken.push(JSON.parse(body) as (typeof chat.taken)[number]);
          reply.writeHead(chat.status).end();
        });
      });
      await once(server.listen(0, "127.0.0.1"), "listening");
      const host = new Host();
      host.edit("hook.secret", () => secret);
      host.edit(
        "trellis.toml",
        () => `workflows.hooked.target = "targets/hooked:Workflow"
secrets.HOOK.file = "hook.secret"
notify.team.url = "http://127.0.0.1:${(server.address() as AddressInfo).port}/"
schedules.yearly = { workflow = "hooked", cron = "30 2 1 1 *", timezone = "Asia/Kolkata" }
`,
      );
      try {
        await host.start();
        await use(host);
      } finally {
        await host.stop();
        host.remove(".");
        server.close();
      }
    },
    { scope: "worker", timeout: 600_000 },
  ],
});

test("a schedule is run, skips for its run, and is paused", async ({ page }) => {
  await link(page, "Triggers").click();
  const card = region(page, "Schedule yearly");
  await expect(card).toContainText(/Next start\d{4}-01-01 02:30, in /);
  await button(card, "Run now").click();
  await expect(card.getByRole("status")).toContainText("Started: yearly-");
  await button(card, "Run now").click();
  await expect(card.getByRole("status")).toContainText(/Skipped: run yearly-.* had not ended/);
  await expect(card.getByRole("listitem")).toHaveText([/Skipped/, /Waiting/]);
  await inspect(page, "schedules", card);

  await button(card, "Pause").click();
  await expect(card).not.toContainText("Next start");
  await button(card, "Resume").click();
  await expect(card).toContainText("Next start");
  await card.getByRole("listitem").last().getByRole("link").click();
  await expect(link(page, "schedule yearly")).toBeVisible();
});

test("a failed delivery is tried again, and a notification leads to its question", async ({ page, host }) => {
  host.edit("hooked.fail");
  const headers = { Authorization: `Bearer ${secret}`, "Idempotency-Key": "first" };
  const reply = await fetch(`${host.url}/hooks/hooked/in`, { method: "POST", headers, body: "<b>bold</b>" });
  expect(reply.status).toBe(202);
  await expect.poll(() => chat.taken.at(-1)?.type).toBe("failed");
  await page.goto(chat.taken.at(-1)?.url ?? "");
  const row = page.getByRole("listitem", { name: "Delivery first" });
  await expect(row).toContainText("cannot read <b>bold</b>");
  await inspect(page, "deliveries", row);

  host.remove("hooked.fail");
  chat.status = 503;
  await button(row, "Try again").click();
  await expect(row).toContainText("Handled");
  await link(page, "Notifications").click();
  const channel = region(page, "Channel team");
  await expect(channel.getByRole("listitem")).toContainText(/From outside[^]*503 Service Unavailable/);
  await button(channel, "Send a test").click();
  await expect(channel.getByRole("alert")).toContainText("did not take the test");
  await inspect(page, "notifications", channel);

  chat.status = 200;
  await expect(channel).toContainText("Nothing is failing", { timeout: 90_000 });
  await page.goto(chat.taken.at(-1)?.url ?? "");
  await expect(link(page, "webhook in")).toBeVisible();
  await button(page, "Yes").click();
  await expect(runStatus(page)).toHaveText("Completed");
  await page.reload();
  await expect(page.getByText("has been answered, or has closed")).toBeVisible();
});
