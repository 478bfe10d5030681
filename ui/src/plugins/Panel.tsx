import { useQuery } from "@tanstack/react-query";
import { PanelTop } from "lucide-react";
import { useState } from "react";
import { ErrorBoundary } from "react-error-boundary";
import { get, path, search } from "../api/client";
import { plain } from "../api/json";
import type { Panel, PanelContent, Plugin } from "../api/types";
import { ChartView } from "../kit/ChartView";
import { Facts, type Tab } from "../kit/controls";
import { count } from "../kit/format";
import { Markdown } from "../kit/Markdown";
import { Empty, Failure, Loaded } from "../kit/states";
import { PluginElement } from "./PluginElement";
import { placedAt, type Place } from "./plugin";

function Table({ columns, rows }: { columns: string[]; rows: unknown[][] }) {
  const step = 200;
  const [limit, setLimit] = useState(step);
  const numeric = columns.map((_, i) => (typeof rows[0]?.[i] === "number" ? "number" : undefined));
  return (
    <>
      <div className="table-frame" tabIndex={0}>
        <table>
          <thead>
            <tr>
              {columns.map((column, i) => (
                <th key={i} className={numeric[i]}>
                  {column}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.slice(0, limit).map((row, n) => (
              <tr key={n}>
                {row.map((cell, i) => (
                  <td key={i} className={numeric[i]}>
                    {cell === null ? "" : plain(cell)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {rows.length > limit && (
        <button className="button" onClick={() => setLimit(limit + step)}>
          Show more ({count(rows.length - limit)} left)
        </button>
      )}
    </>
  );
}

function Content({ content: { markdown, pairs, table, chart } }: { content: PanelContent }) {
  if (markdown) return <Markdown text={markdown} />;
  if (pairs) return <Facts className="pairs" facts={pairs.map(({ key, value }) => [key, plain(value) || "–"])} />;
  if (table?.rows.length) return <Table columns={table.columns} rows={table.rows} />;
  if (chart?.labels.length) return <ChartView chart={chart} />;
  return <Empty icon={PanelTop} title="Nothing to show yet" />;
}

function PanelView({ plugin, panel, place }: { plugin: Plugin; panel: Panel; place: Place }) {
  const { workflow } = plugin;
  const query = useQuery({
    queryKey: place.run ? ["panel", place.run, panel.name] : ["workflow-panel", workflow, panel.name],
    queryFn: () => get<PanelContent>(path`/plugins/${workflow}/panels/${panel.name}` + search({ run: place.run })),
    // A panel may show what no event tells of.
    staleTime: 0,
  });
  return (
    <section className="card padded stack" aria-label={panel.title}>
      {place.scope === "node" && <h2>{panel.title}</h2>}
      {panel.description && <p className="muted">{panel.description}</p>}
      <ErrorBoundary FallbackComponent={Failure} resetKeys={[query.data]}>
        <Loaded query={query}>
          {(content) =>
            panel.kind === "element" ? (
              <PluginElement
                plugin={plugin}
                panel={panel}
                place={place}
                content={content}
                onRefresh={() => void query.refetch()}
              />
            ) : (
              <Content content={content} />
            )
          }
        </Loaded>
      </ErrorBoundary>
    </section>
  );
}

export const panelTab = (panel: Panel) => `panel-${panel.name}`;

/** A tab for each panel that a plugin has at a place. */
export const panelTabs = (plugin: Plugin | undefined, place: Place): Tab[] =>
  plugin
    ? placedAt(plugin.panels, place).map((panel) => ({
        id: panelTab(panel),
        label: panel.title,
        content: <PanelView plugin={plugin} panel={panel} place={place} />,
      }))
    : [];

export function NodePanels({ plugin, place }: { plugin: Plugin | undefined; place: Place }) {
  return panelTabs(plugin, place).map(({ id, content }) => <div key={id}>{content}</div>);
}
