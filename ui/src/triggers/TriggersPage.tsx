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

/** A link to the schedule or the delivery that started a run, if one did. */
export function startedBy({ schedule, webhook, delivery }: Run) {
  if (schedule) return <Link href="/triggers?tab=schedules">schedule {schedule}</Link>;
  return webhook && <Link href={`/triggers${search({ tab: "deliveries", delivery })}`}>webhook {webhook}</Link>;
}
