import { RotateCcw, Webhook } from "lucide-react";
import { Link } from "wouter";
import { path } from "../api/client";
import type { Delivery } from "../api/types";
import { Filter } from "../kit/controls";
import { useSelection } from "../kit/environment";
import { words } from "../kit/format";
import { Pager } from "../kit/Pager";
import { Empty, Loaded, Notice } from "../kit/states";
import { Time } from "../kit/Time";
import { useAction } from "./Action";
import { useDeliveries } from "./queries";
import { Tries } from "./Tries";

const tones = { pending: "waiting", handled: "completed", failed: "failed" };
const statuses = [["", "Any status"], ...Object.keys(tones).map((status) => [status, words(status)])];

function DeliveryRow({ delivery: d }: { delivery: Delivery }) {
  const retry = useAction(path`/deliveries/${d.id}/retry`, "deliveries");
  return (
    <li className="stack trigger-row" aria-label={`Delivery ${d.sender_id}`}>
      <div className="row wrap">
        <span className="badge" data-status={tones[d.status]}>
          {words(d.status)}
        </span>
        <span className="trigger-text">
          {d.workflow} / {d.webhook} {d.event && <code>{d.event}</code>}
        </span>
        <span className="muted">
          <Time at={d.received_at} />
        </span>
        {d.status !== "handled" && d.error && retry.button("Try again", RotateCcw)}
      </div>
      <p className="row wrap muted">
        <code className="clip" title="The sender's id for it">
          {d.sender_id}
        </code>
        {d.run_ids.map((id) => (
          <Link key={id} className="clip" href={path`/runs/${id}`}>
            run {id}
          </Link>
        ))}
      </p>
      <Tries of={d} />
      {retry.outcome(() => d.status === "pending" && <Notice tone="neutral">It is being tried again.</Notice>)}
    </li>
  );
}

export function Deliveries() {
  const selection = useSelection();
  const [id, status] = [selection.get("delivery"), selection.get("status")];
  return (
    <>
      <div className="row">
        {id ? (
          <Link href={selection.href({ delivery: "" })}>All deliveries</Link>
        ) : (
          <Filter
            label="Status"
            value={status}
            options={statuses}
            onChoose={(status) => selection.set({ status, page: "" }, true)}
          />
        )}
      </div>
      <Loaded query={useDeliveries({ id, status, page_token: selection.get("page") })}>
        {({ deliveries, next_page_token }) => (
          <>
            <div className="card">
              {deliveries.length > 0 ? (
                <ul className="trigger-rows" aria-label="Deliveries">
                  {deliveries.map((delivery) => (
                    <DeliveryRow key={delivery.id} delivery={delivery} />
                  ))}
                </ul>
              ) : (
                <Empty icon={Webhook} title={status ? `No delivery is ${status}` : "No deliveries"}>
                  <p>What the workflows’ webhooks accept is listed here for 30 days.</p>
                </Empty>
              )}
            </div>
            <Pager next={next_page_token} onNext={() => scrollTo(0, 0)} />
          </>
        )}
      </Loaded>
    </>
  );
}
