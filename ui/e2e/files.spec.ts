import type { Page } from "@playwright/test";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import type { Diff, Run } from "../src/api/types";
import type { Host } from "./host";
import { inspect } from "./inspect";
import { button, choose, confirm, dialog, expect, link, region, runStatus, test } from "./rig";

test.beforeAll(({ host }) => host.api("POST", "/workflows", { target: "targets/mend:Workflow" }));
test.afterAll(({ host }) => host.api("DELETE", "/workflows/mend"));

const client = `package client

// Do sends a request.
func Do(url string) error {
	return send(url, 1)
}
`;

/** Makes a repository with one commit, and returns its path. */
function repository(host: Host, setup = "") {
  const cwd = fs.realpathSync(fs.mkdtempSync(path.join(host.dir, "repo-")));
  fs.writeFileSync(path.join(cwd, "client.go"), client);
  const identity = "git config user.name Ana; git config user.email ana@example.com";
  execFileSync("sh", ["-ec", `git init -q; ${identity}\n${setup}\ngit add -A; git commit -qm Begin`], { cwd });
  return cwd;
}

/** Starts a run whose second task runs a shell script. */
async function mend(host: Host, title: string, workspace: string, script: string) {
  host.edit(`${title}.sh`, () => `set -e\n${script}\n`);
  return (await host.api<Run>("POST", "/workflows/mend/runs", { title, workspace, input: { script: title } })).id;
}

const files = (page: Page) => region(page, "Changed files").getByRole("link");
const open = (page: Page, name: string) => files(page).filter({ hasText: name }).click();
const lines = (page: Page, kind: "insert" | "delete") => region(page, "Diff").locator(`.diff-code-${kind}`);
const patch = (page: Page) => page.locator(".patch-body");
const idOf = (page: Page) => new URL(page.url()).pathname.replace("/runs/", "");
const expectFewElements = async (page: Page) => expect(await page.locator("*").count()).toBeLessThan(5000);

test("a change is reviewed from its question, and forked from", async ({ page, host }) => {
  const scripts: string[] = [];
  page.on("request", (request) => scripts.push(request.url()));
  const repo = repository(host);
  const id = await mend(host, "thrice", repo, "sed 's/url, 1/url, 3/' client.go >new; mv new client.go");
  host.edit("often.sh", () => "sed 's/url, 1/url, 9/' client.go >new; mv new client.go");
  await page.goto("/inbox");
  const question = page.getByRole("article");
  await question.getByLabel("Your answer").fill("Three may be too few");
  expect(scripts.join()).not.toContain("/assets/Patch");

  await link(question, "Review the changes").click();
  await expect(region(page, "Changes")).toBeFocused();
  await expect(files(page)).toHaveText([/client\.go\+1 −1/]);
  await expect(lines(page, "delete")).toHaveText(["return send(url, 1)"]);
  await expect(lines(page, "insert")).toHaveText(["return send(url, 3)"]);
  await expect(lines(page, "insert")).toBeInViewport();
  await expect(lines(page, "insert").locator(".token-keyword")).toHaveText("return");
  await expect(lines(page, "insert").locator(".diff-edit")).toHaveText("3");
  expect(scripts.join()).toContain("/assets/Patch");
  await inspect(page, "task-changes", region(page, "Diff"));
  await link(page, "Back to the question").click();
  await expect(page).toHaveURL("/inbox");
  await expect(question).toBeFocused();
  await expect(question.getByLabel("Your answer")).toHaveValue("Three may be too few");

  await page.goto(`/runs/${id}?tab=changes`);
  await expect(files(page)).toHaveText([/NOTES\.md/, /client\.go/]);
  await button(page, "Next file").press("Enter");
  await page.getByLabel("Layout").selectOption("split");
  await expect(region(page, "Diff").getByRole("row", { name: /url, 1.*url, 3/ })).toBeVisible();
  await inspect(page, "run-changes", region(page, "Diff"));

  await link(question, "Review the changes").click();
  await button(page, "Fork from here").click();
  const payload = dialog(page).getByLabel("Payload");
  await expect(payload).toHaveValue(/"script": "thrice"/);
  await payload.fill('{}, "in_place": true');
  await button(dialog(page), "Fork").click();
  await expect(dialog(page).getByRole("alert")).toContainText("not JSON");
  await payload.fill('{"script": 7}');
  await button(dialog(page), "Fork").click();
  await expect(dialog(page).getByRole("alert")).toContainText("script");
  await payload.fill('{"script": "often", "ticket": 9007199254740993}');
  await dialog(page).getByLabel("Words for the agent").fill("Mind the <b>back-off</b>");
  await inspect(page, "fork", payload);

  // The host makes the fork, and the page gets no reply.
  await page.route("**/fork", (route) => route.fetch({ timeout: 0 }).then(() => route.abort()), { times: 1 });
  await button(dialog(page), "Fork").click();
  await expect(dialog(page)).toContainText("may have been made");
  await expect(payload).not.toBeEditable();
  await confirm(page, "Try again");
  const facts = page.locator(".facts").first();
  await expect(facts).toContainText(/Forked fromthrice, task t2.*Branch\S/);
  await expect(runStatus(page)).toHaveText("Waiting");
  await expect(facts).toContainText("$0.25");
  const fork = idOf(page);
  await link(question, "Review the changes").click();
  await expect(lines(page, "insert")).toHaveText(["return send(url, 9)"]);
  expect(fs.readFileSync(path.join(repo, "client.go"), "utf8")).toContain("url, 3");
  await link(page, "Transcript").click();
  await expect(region(page, "Transcript")).toContainText("Mind the <b>back-off</b>");
  await link(page, "Details").click();
  await expect(region(page, "Payload")).toContainText("9007199254740993");

  await region(page, "Tasks").getByRole("link").filter({ hasText: "carried" }).click();
  await inspect(page, "carried", region(page, "Task t1"));
  await link(region(page, "Task t1"), "task t1").click();
  await expect(page).toHaveURL(`/runs/${id}?task=t1`);
  await link(page, "Forks (1)").click();
  await expect(page.locator(".runs tbody tr")).toHaveText([/fork at t2/]);
  await choose(page, "Delete run");
  await confirm(page, "Delete run");
  await page.goto(`/runs/${fork}?tab=changes`);
  await expect(facts).toContainText(`${id}, task t2 (deleted)`);
  await expect(files(page).last()).toContainText("client.go");

  await choose(page, "Run again");
  await expect(dialog(page).getByLabel("Work in a git worktree")).toBeChecked();
  await expect(dialog(page).getByLabel("Workspace", { exact: true })).toHaveValue(repo);
});

test("a run in a worktree is run again in another, and leaves its work when deleted", async ({ page, host }) => {
  const repo = repository(host, "mkdir web; touch web/index.html");
  host.edit("touch.sh", () => "echo new >new.txt");
  await button(page, "New run").first().click();
  await dialog(page).getByLabel("Workflow").selectOption("mend");
  await dialog(page).getByLabel("script").fill("touch");
  await dialog(page).getByLabel("Work in a git worktree").check();
  await dialog(page).getByText("Workspace, budget and sessions").click();
  await dialog(page).getByLabel("Workspace", { exact: true }).fill(`${repo}/web`);
  await confirm(page, "Start run");
  await expect(runStatus(page)).toHaveText("Waiting");
  const first = await host.api<Run>("GET", `/runs/${idOf(page)}`);
  await expect(page.locator(".facts").first()).toContainText(`Branch${first.branch ?? "?"}`);

  await choose(page, "Run again");
  await expect(dialog(page).getByLabel("Workspace", { exact: true })).toHaveValue(`${repo}/web`);
  await confirm(page, "Start run");
  await expect(page).not.toHaveURL(`/runs/${first.id}`);
  await page.getByLabel("Your answer").fill("Good");
  await button(page, "Send answer").click();
  await expect(runStatus(page)).toHaveText("Completed");
  const second = await host.api<Run>("GET", `/runs/${idOf(page)}`);
  expect(second.workspace).not.toContain(path.dirname(first.workspace ?? ""));
  expect(fs.readdirSync(`${repo}/web`)).toEqual(["index.html"]);

  await page.getByLabel("Node", { exact: true }).selectOption("edit");
  await button(page, "Rerun node").click();
  await expect(dialog(page)).toContainText(/files stay as they are.*Fork from here/);
  await button(dialog(page), "Back").click();
  await choose(page, "Delete run");
  await button(dialog(page), "Delete run").click();
  await expect(dialog(page)).toContainText("1 worktree kept");
  await expect(dialog(page)).toContainText(new RegExp(`${second.branch ?? "?"}Holds.*commit`));
  await inspect(page, "kept", dialog(page));
});

test("without a checkpoint there is no diff, and a fork is in place or not at all", async ({ page, host }) => {
  const id = await mend(host, "bare", fs.mkdtempSync(path.join(host.dir, "plain-")), "true");
  await host.until(id, "waiting");
  await page.goto(`/runs/${id}?task=t2&view=changes`);
  await expect(region(page, "Changes")).toContainText(/No changes were recorded.*repository/);
  await expect(link(page, "Review the changes")).toHaveCount(0);
  await button(page, "Fork from here").click();
  await button(dialog(page), "Fork").click();
  await expect(dialog(page).getByRole("alert")).toContainText("checkpoint");
  await dialog(page).getByLabel("Fork in place").check();
  await inspect(page, "fork-in-place", dialog(page));
  const sent = page.waitForRequest("**/fork");
  await confirm(page, "Fork in place");
  expect(Object.keys((await sent).postDataJSON() as object)).toEqual(["id", "in_place"]);
  await expect(page.locator(".facts").first()).toContainText("Forked frombare");
});

test("each kind of change reads clearly, and its text stays text", async ({ page, host }) => {
  const repo = repository(host, "seq 50 >before.txt; echo true >run.sh; echo old >gone.txt; echo file >link");
  const id = await mend(
    host,
    "kinds",
    repo,
    String.raw`mv before.txt "after ü.txt"; chmod +x run.sh; rm gone.txt link; ln -s client.go link; touch empty
printf 'a\0b' >logo.png; printf 'caf\351\n' >latin.txt; printf 'one\r\ntwo' >dos.txt
printf '<script>alert(1)</script>\n\033[2J \342\200\256evil\ndiff --git a/x b/x\n' >'<img src=x onerror=alert(1)>&task=t1#.html'
echo 1 >"$(printf 'a\342\200\256gpj\nb.exe')"`,
  );
  await host.until(id, "waiting");
  await page.goto(`/runs/${id}?tab=changes`);
  for (const [name, text] of Object.entries({
    "after ü.txt": /^Renamed from before\.txt\.Its content is the same\.$/,
    "run.sh": /ordinary file \(100644\) to an executable file \(100755\)/,
    "gone.txt": /^Deleted\..*old$/,
    link: /to a symbolic link.*file.*client\.go/,
    empty: /^Added\.It is empty\.$/,
    "logo.png": /It is binary/,
    "latin.txt": /not UTF-8.*caf�/,
    "dos.txt": /one␍.*twono newline at the end/,
    "a‹U+202E›gpj‹U+000A›b.exe": /^Added\.@@/,
  })) {
    await open(page, name);
    await expect(patch(page)).toHaveText(text);
  }
  await open(page, "<img src=x onerror=alert(1)>&task=t1#.html");
  await page.reload();
  await expect(lines(page, "insert")).toHaveText([
    "<script>alert(1)</script>",
    "‹U+001B›[2J ‹U+202E›evil",
    "diff --git a/x b/x",
  ]);
  await expect(region(page, "Changes").locator("script, img")).toHaveCount(0);
  await inspect(page, "kinds", region(page, "Diff"));
});

test("work under way is shown as it was read, until the reader refreshes", async ({ page, host }) => {
  const until = (mark: string) => `until [ -e "$SCRIPT_DIR/${mark}" ]; do sleep 0.2; done`;
  const script = `seq 500 >numbers; ${until("more")}; echo a >a.txt; seq 600 >numbers; ${until("end")}`;
  const repo = repository(host);
  const id = await mend(host, "live", repo, script);
  await expect.poll(() => fs.existsSync(`${repo}/numbers`)).toBe(true);
  await page.goto(`/runs/${id}?task=t2&view=changes`);
  const state = region(page, "Changes").getByRole("status").first();
  await expect(state).toHaveText("work under way");
  await region(page, "Diff").press("End");
  const last = lines(page, "insert").filter({ hasText: /^500$/ });
  await last.click();
  const place = await last.boundingBox();

  host.edit("more");
  await expect(state).toHaveText("out of date");
  await expect(files(page)).toHaveCount(1);
  expect(await last.boundingBox()).toEqual(place);
  const offset = await region(page, "Diff").evaluate((list) => list.scrollTop);
  await button(page, "Refresh").click();
  await expect(files(page)).toHaveText([/a\.txt/, /numbers\+600/]);
  await expect(lines(page, "insert").filter({ hasText: /^501$/ })).toBeAttached();
  expect(await region(page, "Diff").evaluate((list) => list.scrollTop)).toBe(offset);
  await expect(state).toHaveText("work under way");

  host.edit("end");
  await expect(state).toHaveText("out of date");
  await button(page, "Refresh").click();
  await expect(state).toBeEmpty();
});

test("what the host says of a diff is shown", async ({ page, host }) => {
  const id = await host.submit("chat", "Remarks", "Hello");
  await host.until(id, "completed");
  // The replies are made up.
  let refuse = true;
  await page.route("**/diff?*", (route) => {
    if (refuse) return route.fulfill({ status: 409, json: { code: "conflict", error: "/srv/a is not on this host" } });
    const dir = new URL(route.request().url()).searchParams.get("dir") ?? "/srv/a";
    const json: Diff = {
      files: [{ path: `in${dir}`, status: "modified", added: 9, removed: 0, omitted: "it is too large" }],
      total: { files: 1, added: 9, removed: 0 },
      dir,
      dirs: ["/srv/a", "/srv/b"],
      note: "A checkpoint is missing.",
      shared_with: ["t7", "t8"],
      next_page_token: "",
    };
    return route.fulfill({ json });
  });
  await page.goto(`/runs/${id}?task=t1&view=changes`);
  const changes = region(page, "Changes");
  await expect(changes).toContainText("This host cannot show the changes/srv/a is not on this host");
  refuse = false;
  await button(changes, "Try again").click();
  await expect(changes).toContainText(/checkpoint is missing.*at the same time.*t7, t8.*left out: it is too large/);
  await page.getByLabel("Checkout").selectOption("/srv/b");
  await expect(files(page)).toHaveText([/in\/srv\/b/]);
  await inspect(page, "remarks", files(page));
  await link(changes, "t7").click();
  await expect(page).toHaveURL(`/runs/${id}?task=t7`);
});

test("2,000 files, and a file of 50,000 lines", async ({ page, host }) => {
  const long = (value: string) => `seq 50000 | sed 's/.*/var n& = f(&, "${value}")/' >long.go`;
  const script = `mkdir many; for n in $(seq 1000 2999); do echo $n >many/$n.txt; done; ${long("new")}`;
  const id = await mend(host, "large", repository(host, long("old")), script);
  await host.until(id, "waiting");
  let requests = 0;
  page.on("request", (request) => (requests += Number(request.url().includes("/diff?"))));
  await page.goto(`/runs/${id}?tab=changes&file=long.go`);
  await expect(region(page, "Changes")).toContainText("2,002 files +52,001 −50,000");
  for (const layout of ["unified", "split"]) {
    await page.getByLabel("Layout").selectOption(layout);
    await expect(lines(page, "delete").first()).toHaveText('var n1 = f(1, "old")');
    await region(page, "Diff").press("End");
    await expect(lines(page, "insert").last()).toHaveText('var n50000 = f(50000, "new")');
    await expect(lines(page, "insert").last().locator(".token-keyword")).toHaveText("var");
    await expectFewElements(page);
  }
  await inspect(page, "large", region(page, "Diff"));
  await page.getByLabel("Find a file").fill("2999");
  await open(page, "many/2999.txt");
  await expect(lines(page, "insert")).toHaveText(["2999"]);
  await page.getByLabel("Find a file").clear();
  await expect(files(page).last()).toContainText("many/2999.txt");
  await expectFewElements(page);
  expect(requests).toBeLessThan(15);
});
