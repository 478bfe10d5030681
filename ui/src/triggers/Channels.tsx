import { Bell, Send } from "lucide-react";
import { Link } from "wouter";
import { path } from "../api/client";
import type { Channel, Notification } from "../api/types";
import { Facts } from "../kit/controls";
import { Empty, Loaded, Notice } from "../kit/states";
import { Time } from "../kit/Time";
import { useAction } from "./Action";
import { useChannels } from "./queries";
import { Tries } from "./Tries";

function FailingRow({ notification: n }: { notification: Notification }) {
  return (
    <li className="stack trigger-row">
      <div className="row wrap">
        <span className="badge" data-status={n.given_up ? "failed" : "waiting"}>
          {n.given_up ? "Given up" : "Failing"}
        </span>
        <span className="trigger-text">
          {n.type}: {n.run_id ? <Link href={path`/runs/${n.run_id}`}>{n.title || n.run_id}</Link> : n.workflow}
        </span>
        <span className="muted">
          <Time at={n.created_at} />
        </span>
      </div>
      <Tries of={n} />
    </li>
  );
}

/** A channel that no host has any more is only a name. */
function ChannelCard({
  name,
  channel,
  failing,
}: {
  name: string;
  channel?: Channel | undefined;
  failing: Notification[];
}) {
  const test = useAction(path`/notifications/${name}/test`, "notifications");
  return (
    <section className="card" aria-label={`Channel ${name}`}>
      <div className="padded stack">
        <div className="row wrap">
          <h2 className="clip">{name}</h2>
          <span className="muted grow">{failing.length === 0 && "Nothing is failing"}</span>
          {channel && !channel.remote && test.button("Send a test", Send)}
        </div>
        {channel && (
          <Facts
            facts={[
              ["On", channel.on.join(", ")],
              ["Workflows", channel.workflows?.join(", ") ?? "all"],
              ["Sent by", channel.remote && "another host"],
            ]}
          />
        )}
        {test.outcome(() => (
          <Notice tone="neutral">The channel took the test notification.</Notice>
        ))}
      </div>
      {failing.length > 0 && (
        <ul className="trigger-rows" aria-label="Failing notifications">
          {failing.map((notification) => (
            <FailingRow key={notification.id} notification={notification} />
          ))}
        </ul>
      )}
    </section>
  );
}

export function Channels() {
  return (
    <Loaded query={useChannels()}>
      {({ channels, failing }) => {
        const names = [...new Set([...channels.map(({ name }) => name), ...failing.map(({ channel }) => channel)])];
        return names.length > 0 ? (
          names.map((name) => (
            <ChannelCard
              key={name}
              name={name}
              channel={channels.find((channel) => channel.name === name)}
              failing={failing.filter(({ channel }) => channel === name)}
            />
          ))
        ) : (
          <div className="card">
            <Empty icon={Bell} title="No channels">
              <p>
                A <code>[notify.NAME]</code> table in trellis.toml tells a chat server of questions and failures.
              </p>
            </Empty>
          </div>
        );
      }}
    </Loaded>
  );
}
