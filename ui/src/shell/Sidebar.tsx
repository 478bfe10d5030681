import { Scale, Search, Settings, UserRound } from "lucide-react";
import { Link, useLocation, useSearch } from "wouter";
import { connection } from "../api/live";
import { useHealth, useMyQuestions } from "../api/queries";
import { Menu } from "../kit/controls";
import { count, words } from "../kit/format";
import { useStore } from "../kit/store";
import { useCaller } from "./caller";
import { openPalette } from "./Palette";
import { sections, useWorkflowPanels } from "./places";
import { settings } from "./settings";

const licences = { label: "Licences", icon: Scale, perform: () => void open("/licenses.txt") };

/** On a phone, its top becomes a header and its sections a bar at the bottom. */
export function Sidebar() {
  const [pathname] = useLocation();
  const search = useSearch();
  const waiting = useMyQuestions()?.length ?? 0;
  const panels = useWorkflowPanels();
  const state = useStore(connection);
  const who = useCaller();
  const version = useHealth().data?.version;
  return (
    <header className="sidebar">
      <Link href="/" className="brand">
        <img src="/icon.svg" alt="" width={22} height={22} /> Trellis
      </Link>
      <button className="button find" aria-label="Search and commands" onClick={openPalette}>
        <Search />
        <span className="grow">Search</span>
        <kbd>{navigator.userAgent.includes("Mac") ? "⌘K" : "Ctrl K"}</kbd>
      </button>
      <nav className="sections" aria-label="Sections">
        {sections.map(({ label, href, within, icon: Icon }) => (
          <Link key={href} href={href} aria-current={within.test(pathname) && "page"}>
            <Icon />
            {label}
            {href === "/inbox" && waiting > 0 && <span className="counter">{count(waiting)}</span>}
          </Link>
        ))}
      </nav>
      {panels.length > 0 && (
        <nav className="workflow-panels" aria-label="Workflow panels">
          <p className="hint">Workflow panels</p>
          {panels.map(({ label, workflow, href, icon: Icon }) => (
            <Link key={href} href={href} aria-current={href === `${pathname}?${search}`}>
              <Icon />
              <span className="clip">{label}</span>
              <span className="hint clip">{workflow}</span>
            </Link>
          ))}
        </nav>
      )}
      {who && (
        <p className="caller row" title={`Signed in as ${who.name}, with the role ${who.role}`}>
          <span className="unseen">Signed in as</span>
          <UserRound />
          <span className="clip grow">{who.name}</span>
          <span className="badge">{who.role}</span>
        </p>
      )}
      <div className="sidebar-foot row">
        <span className="connection grow" data-state={state} title={version && `Trellis ${version}`}>
          {state === "lost" ? "Offline" : words(state)}
        </span>
        <Menu label="Settings" icon={Settings} verbs={[...settings, licences]} />
      </div>
    </header>
  );
}
