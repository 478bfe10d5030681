import { Link } from "wouter";
import { search } from "../api/client";
import type { Run } from "../api/types";
import { Tabs } from "../kit/controls";
import { Page } from "../kit/Page";
import { Channels } from "./Channels";
import { Deliveries } from "./Deliveries";
import { Schedules } from "./Schedules";

export function TriggersPage() {
  return (
    <Page title="Triggers" narrow>
      <Tabs
        label="Kinds of trigger"
        param="tab"
        tabs={[
          { id: "schedules", label: "Schedules", content: <Schedules /> },
          { id: "deliveries", label: "Deliveries", content: <Deliveries /> },
          { id: "notifications", label: "Notifications", content: <Channels /> },
        ]}
      />
    </Page>
  );
}

/** Who started a run, with a link to the schedule or the delivery. A child's page names its parent instead. */
export function startedBy({ by, parent, schedule, webhook, delivery }: Run) {
  if (schedule) {
    return (
      <>
        {by && by !== `schedule:${schedule}` && `${by}, from `}
        <Link href="/triggers?tab=schedules">schedule {schedule}</Link>
      </>
    );
  }
  if (webhook) return <Link href={`/triggers${search({ tab: "deliveries", delivery })}`}>webhook {webhook}</Link>;
  return !parent && by;
}
