import { inspect } from "./inspect";
import { button, choose, confirm, dialog, expect, link, node, region, runStatus, test } from "./rig";

test("a run started from the form fans out, loops back on an answer, and completes", async ({ page, host }) => {
  host.edit("slow.go.hold");
  await button(page, "New run").click();
  const form = dialog(page);
  await form.getByLabel("Workflow").selectOption("review");
  await form.getByLabel("Ticket").fill("twelve");
  await button(form, "Start run").click();
  await expect(form.getByLabel("Goal")).toHaveAccessibleDescription(/is required/);
  await form.getByLabel("Goal").fill("Add retries");
  await button(form, "Start run").click();
  await expect(form.getByLabel("Ticket")).toHaveAccessibleDescription(/must be an integer/);

  await form.getByLabel("Ticket").fill("9007199254740993");
  const files = form.getByRole("group", { name: "Files" });
  for (const [i, file] of ["a.go", "slow.go", "c.go"].entries()) {
    await button(files, "Add").click();
    await files.getByRole("textbox").nth(i).fill(file);
  }
  const labels = form.getByRole("group", { name: "Labels" });
  await button(labels, "Add").click();
  await labels.getByRole("textbox").last().fill("core");
  await labels.getByRole("textbox").first().fill("team");
  await button(form, "Edit as JSON").click();
  await expect(form.getByLabel("Input as JSON")).toHaveValue(/"ticket": 9007199254740993/);
  await button(form, "Back to the fields").click();
  await form.getByLabel("Run title").fill("From the form");
  await confirm(page, "Start run");

  await expect(page.getByRole("heading", { level: 1 })).toHaveText("From the form");
  await expect(node(page, "check")).toContainText("1 running · 2 done");
  await expect(node(page, "collect")).toContainText("2 of 3");
  await expect(page.locator(".edge[data-back=true]")).toHaveCount(1);
  host.remove("slow.go.hold");

  const question = page.getByRole("article");
  await question.getByLabel("Version").fill("v0");
  await expect(page).toHaveTitle(/^\(1\) From the form/);
  await button(question, "Send answer").click();
  await expect(node(page, "approve")).toContainText("1 waiting · 1 done");
  await question.getByLabel("Ship").check();
  await question.getByLabel("Version").fill("v1.2.0");
  await question.getByLabel("Percent").fill("half");
  await button(question, "Send answer").click();
  await expect(question.getByLabel("Percent")).toHaveAccessibleDescription(/must be an integer/);
  await question.getByLabel("Percent").fill("50");
  await button(question, "Send answer").click();
  await expect(runStatus(page)).toHaveText("Completed");
  await expect(page).toHaveTitle(/^From the form/);

  await link(page, "Output").click();
  await expect(region(page, "Output")).toContainText('"version": "v1.2.0"');
  await expect(region(page, "Input")).toContainText('"ticket": 9007199254740993');
  await expect(region(page, "Input")).toContainText('"team": "core"');
  await link(page, "Log").click();
  await expect(region(page, "Work log")).toContainText("Planning: Add retries");
  await link(page, "Cost").click();
  await page.reload();
  await expect(page.getByRole("row", { name: /^fix/ })).toContainText("$0.84");
  await expect(link(page, "Temporal")).toHaveAttribute("href", /\/namespaces\/default\/workflows\//);
});

test("a dead letter shows its attempts, and is retried", async ({ page, host }) => {
  host.edit("bad.go.fail");
  await page.goto(`/runs/${await host.submit("review", "Dead letter", { goal: "g", files: ["a.go", "bad.go"] })}`);
  await expect(runStatus(page)).toHaveText("Failed");
  await page.getByLabel("Task status").selectOption("dead_letter");
  await expect(region(page, "Tasks").getByRole("link")).toHaveCount(1);
  await region(page, "Tasks").getByRole("link").click();
  await expect(region(page, "Payload")).toContainText("bad.go");
  await link(page, "Attempts").click();
  await expect(region(page, "Attempts")).toContainText(/Attempt 1.*does not compile.*Attempt 2/);

  // On a phone the task takes the place of the list, until it is closed.
  await page.setViewportSize({ width: 390, height: 844 });
  await expect(region(page, "Tasks")).toBeHidden();
  await link(page, "Close the task").click();
  await region(page, "Tasks").getByRole("link").click();

  host.remove("bad.go.fail");
  await button(page, "Retry").click();
  await expect(runStatus(page)).toHaveText("Waiting");
  await expect(node(page, "check")).toContainText("2 done");
});

test("an operator pauses, edits, moves, cancels, reruns and deletes", async ({ page, host }) => {
  host.edit("stuck.go.hold");
  const id = await host.submit("review", "Steered", { goal: "g", files: ["stuck.go"] });
  await page.goto(`/runs/${id}?task=t2`);
  await expect(node(page, "check")).toContainText("Running");
  await button(page, "Pause").click();
  await expect(runStatus(page)).toHaveText("Paused");
  await button(page, "Resume").click();
  await expect(runStatus(page)).toHaveText("Running");

  await choose(page, "Edit title or budget");
  await dialog(page).getByLabel("Title").fill("Renamed");
  await confirm(page, "Save");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Renamed");

  await button(page, "Cancel task").click();
  await confirm(page, "Cancel task");
  await expect(runStatus(page)).toHaveText("Failed");
  await button(page, "Move").click();
  await expect(dialog(page).getByLabel("Node")).toHaveValue("");
  await dialog(page).getByLabel("Node").selectOption("fix");
  await confirm(page, "Move task");
  await expect(region(page, "Transcript")).toContainText("The tests pass");
  await expect(runStatus(page)).toHaveText("Waiting");

  await choose(page, "Cancel run");
  await confirm(page, "Back");
  await expect(runStatus(page)).toHaveText("Waiting");
  await choose(page, "Cancel run");
  await confirm(page, "Cancel run");
  await expect(runStatus(page)).toHaveText("Cancelled");

  await node(page, "fix").click();
  await button(page, "Rerun node").click();
  await confirm(page, "Rerun");
  await expect(node(page, "fix")).toContainText("2 done");

  await choose(page, "Delete run");
  await confirm(page, "Delete run");
  await expect(page).toHaveURL("/");
  await page.goBack();
  await expect(page.getByText("There is no such run")).toBeVisible();
});

test("a transcript streams, folds its tool calls, and waits for a permission", async ({ page, host }) => {
  await page.goto(`/runs/${await host.submit("chat", "Streaming", "Clean up")}?task=t1`);
  const transcript = region(page, "Transcript");
  await expect(transcript).toContainText("First half.");
  await expect(transcript).not.toContainText("Second half.");
  host.edit("go-on");
  await expect(page.getByRole("article")).toContainText('"command": "rm -rf build/*"');
  await button(page, "Allow").click();
  await expect(transcript).toContainText("Second half.");
  await expect(transcript.getByText("First half.")).toHaveCount(1);
  await expect(transcript).not.toContainText("removed");
  await transcript.locator("summary", { hasText: "rm -rf" }).click();
  await expect(transcript).toContainText("removed");
});

test("a session shows its gauges, and is steered, stopped and continued", async ({ page, host }) => {
  await page.goto(`/runs/${await host.submit("chat", "Steered", "Keep at it")}?task=t1`);
  const transcript = region(page, "Transcript");
  const form = page.getByRole("form", { name: "Steering" });
  const box = form.getByLabel("Message to the agent");
  await expect(form).toContainText("$0.30");
  await expect(form).toContainText("45% of the context");
  await expect(page.locator(".facts").first()).toContainText("$0.30");

  await box.fill("Mind <b>the</b> gap");
  await button(form, "Send").click();
  await expect(transcript).toContainText("DeliveredMind <b>the</b> gap");
  await expect(transcript).toContainText("I heard: Mind");
  await expect(box).toHaveValue("");
  await expect(page.getByText("Waiting to be delivered")).toHaveCount(0);
  await inspect(page, "steering", form);

  await box.fill("Half a thought");
  await button(page, "Cancel task").click();
  await confirm(page, "Cancel task");
  await expect(form).toContainText("What you typed has not been sent");
  await expect(box).toHaveValue("Half a thought");
  await box.fill("");
  await button(page, "Retry and say").click();
  await dialog(page).getByLabel("Words for the agent").fill("Wrap up");
  await confirm(page, "Retry");
  await expect(transcript).toContainText("I heard: Wrap up");
  await expect(runStatus(page)).toHaveText("Completed");

  await page.goto(`/runs/${await host.submit("chat", "Stopped", "Keep at it")}?task=t1`);
  await expect(transcript).toContainText("Working.");
  await box.fill("That will do");
  await button(form, "Stop and say").click();
  await expect(transcript).toContainText(/Stopped by a person.*I heard: That will do/);
  await expect(runStatus(page)).toHaveText("Completed");
  await expect(form).toHaveCount(0);
});

test("the list is live and filtered, and its queue is reordered", async ({ page, host }) => {
  await host.api("PUT", "/pools/narrow", { capacity: 0 });
  await host.api("PUT", "/workflows/survey", { pool: "narrow" });
  await page.getByRole("searchbox").fill("queued job");
  await expect(page.getByText("No runs match")).toBeVisible();
  for (const name of ["A", "B", "C"]) {
    const id = await host.submit("survey", `Queued job ${name}`);
    await expect.poll(async () => JSON.stringify(await host.api("GET", "/pools"))).toContain(id);
  }
  const rows = page.locator(".runs tbody tr");
  await expect(rows).toHaveText([/Queued.*job C/, /Queued.*job B/, /Queued.*job A/]);

  await page.getByText("Queue of narrow").click();
  const queue = region(page, "Queue of narrow");
  await expect(queue.getByRole("link")).toHaveText([/A$/, /B$/, /C$/]);
  await button(queue, "Move to the front").last().click();
  await expect(queue.getByRole("link")).toHaveText([/C$/, /A$/, /B$/]);

  await page.getByLabel("Status").selectOption("waiting");
  await expect(rows).toHaveCount(0);
  await link(page, "Pools").click();
  await button(region(page, "Pool narrow"), "Resize").click();
  await dialog(page).getByLabel("Capacity").fill("1");
  await confirm(page, "Save");
  await page.goBack();
  await expect(page.getByRole("searchbox")).toHaveValue("queued job");
  await expect(rows.getByRole("img", { name: "1 open question" })).toHaveCount(3);
  await host.api("PUT", "/workflows/survey", { pool: "" });
});
