import { Gauge, Plus, SlidersHorizontal, Trash2 } from "lucide-react";
import { toast } from "sonner";
import { Link } from "wouter";
import { refresh } from "../api/cache";
import { call, get, path } from "../api/client";
import { usePools } from "../api/queries";
import type { Pool, PoolList } from "../api/types";
import { Field, VerbButton, type Verb } from "../kit/controls";
import { Confirm, openDialog } from "../kit/Dialog";
import { Page } from "../kit/Page";
import { Empty, Loaded } from "../kit/states";
import { Queue } from "./Queue";

/** Resizes a pool, or creates one. */
const setPool = (pool?: Pool): Verb => ({
  label: pool ? "Resize" : "New pool",
  icon: pool ? SlidersHorizontal : Plus,
  needs: "admin",
  perform: () =>
    openDialog(
      <Confirm
        title={pool ? `Resize ${pool.name}` : "New pool"}
        verb="Save"
        act={async (field) => {
          const name = pool?.name ?? field("name");
          if (!pool && (await get<PoolList>("/pools")).pools.some((other) => other.name === name))
            throw new Error(`There is already a pool ${name}. To change its capacity, use Resize.`);
          await call("PUT", path`/pools/${name}`, { capacity: Number(field("capacity")) });
          refresh("pools");
        }}
      >
        {!pool && <Field label="Name" name="name" required autoCapitalize="off" />}
        <Field
          label="Capacity"
          name="capacity"
          type="number"
          min={0}
          required
          defaultValue={pool?.capacity ?? 1}
          hint="Attempts that may run at once; 0 lets none start. A capacity in trellis.toml applies again when the host starts."
        />
      </Confirm>,
    ),
});

const deletePool = ({ name }: Pool): Verb => ({
  label: "Delete",
  icon: Trash2,
  needs: "admin",
  perform: () =>
    openDialog(
      <Confirm
        title={`Delete pool ${name}?`}
        verb="Delete"
        danger
        act={async (field) => {
          await call("DELETE", path`/pools/${name}?persist=${String(!!field("persist"))}`);
          refresh("pools");
          toast.success(`Deleted pool ${name}`);
        }}
      >
        <p>
          No workflow and no open run may be in it. Its ended runs can be retried only once it has been created again.
        </p>
        <Field label="Also delete it from trellis.toml" name="persist" type="checkbox" />
      </Confirm>,
    ),
});

function PoolCard({ pool }: { pool: Pool }) {
  const { name, capacity, in_use: used } = pool;
  return (
    <section className="card" aria-label={`Pool ${name}`}>
      <div className="padded stack">
        <div className="row wrap">
          <h2 className="clip">{name}</h2>
          {capacity === 0 && (
            <span className="badge" data-status="paused">
              paused
            </span>
          )}
          <span className="muted grow pool-use">
            {used} of {capacity} in use
          </span>
          <div className="row">
            <VerbButton verb={setPool(pool)} />
            <VerbButton verb={deletePool(pool)} />
          </div>
        </div>
        <span className="track">
          {used > 0 && (
            <span data-status="running" style={{ left: 0, width: `${(100 * used) / Math.max(used, capacity)}%` }} />
          )}
        </span>
        <p className="row wrap muted">
          {pool.workflows.length > 0 ? "Workflows:" : "No workflow of this host is in it."}
          {pool.workflows.map((workflow) => (
            <Link key={workflow} href={path`/library/${workflow}`}>
              {workflow}
            </Link>
          ))}
        </p>
      </div>
      {pool.queue.length > 0 && <Queue pool={pool} />}
    </section>
  );
}

export function PoolsPage() {
  return (
    <Page title="Pools" narrow actions={<VerbButton verb={setPool()} primary />}>
      <Loaded query={usePools()}>
        {(pools) =>
          pools.length > 0 ? (
            pools.map((pool) => <PoolCard key={pool.name} pool={pool} />)
          ) : (
            <div className="card">
              <Empty icon={Gauge} title="No pools">
                <p>A pool limits how many attempts of its workflows run at once.</p>
              </Empty>
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}
