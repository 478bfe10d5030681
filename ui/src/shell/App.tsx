import { useQuery } from "@tanstack/react-query";
import { SearchX } from "lucide-react";
import { useEffect } from "react";
import { ErrorBoundary } from "react-error-boundary";
import { Toaster } from "sonner";
import { Link, Route, Switch, useLocation } from "wouter";
import { caller, readCaller } from "../api/client";
import { connection, useLive } from "../api/live";
import { CostsPage } from "../costs/CostsPage";
import { hasContent } from "../forms/SchemaForm";
import { drafts } from "../inbox/drafts";
import { InboxPage } from "../inbox/InboxPage";
import { useNotifications } from "../inbox/notifications";
import { DialogOutlet } from "../kit/Dialog";
import { Page } from "../kit/Page";
import { Empty, Failure, Loaded, Notice } from "../kit/states";
import { useStore } from "../kit/store";
import { useUnsent } from "../kit/unsent";
import { LibraryPage } from "../library/LibraryPage";
import { PoolsPage } from "../library/PoolsPage";
import { WorkflowPage } from "../library/WorkflowPage";
import { ReloadNotice } from "../plugins/PluginElement";
import { RunPage } from "../run/RunPage";
import { RunsPage } from "../runs/RunsPage";
import { TokensPage } from "../tokens/TokensPage";
import { TriggersPage } from "../triggers/TriggersPage";
import { useShortcuts } from "./keyboard";
import { Sidebar } from "./Sidebar";
import { SignIn } from "./SignIn";
import { refusal } from "./signing";

export function App() {
  const state = useStore(caller);
  const refused = useStore(refusal);
  const session = useQuery({
    queryKey: ["caller"],
    queryFn: () => readCaller().then(() => true),
    enabled: state === undefined,
    refetchInterval: 3000,
  });
  if (state === undefined) {
    return (
      <main className="gate">
        <Loaded query={session}>{() => null}</Loaded>
      </main>
    );
  }
  return state && refused === undefined ? <Dashboard /> : <SignIn />;
}

function Dashboard() {
  useLive();
  useShortcuts();
  useNotifications();
  useUnsent([...useStore(drafts).values()].some(({ draft }) => hasContent(draft)));
  const [pathname] = useLocation();
  useEffect(() => {
    scrollTo(0, 0);
  }, [pathname]);
  return (
    <div className="shell">
      <a className="button skip" href="#main">
        Skip to the content
      </a>
      <Sidebar />
      <main id="main" tabIndex={-1}>
        <div className="banners">
          {useStore(connection) === "lost" && (
            <Notice tone="failed">
              Disconnected from the server, and trying again. What you see may be out of date.
            </Notice>
          )}
          <ReloadNotice />
        </div>
        <ErrorBoundary key={pathname} FallbackComponent={Failure}>
          <Switch>
            <Route path="/" component={RunsPage} />
            <Route path="/runs/:id">{({ id }) => <RunPage id={id} />}</Route>
            <Route path="/inbox" component={InboxPage} />
            <Route path="/library" component={LibraryPage} />
            <Route path="/library/:name">{({ name }) => <WorkflowPage name={name} />}</Route>
            <Route path="/pools" component={PoolsPage} />
            <Route path="/costs" component={CostsPage} />
            <Route path="/triggers" component={TriggersPage} />
            <Route path="/tokens" component={TokensPage} />
            <Route>
              <Page title="Not found">
                <Empty icon={SearchX} title="There is no such page">
                  <Link href="/">Go to the runs</Link>
                </Empty>
              </Page>
            </Route>
          </Switch>
        </ErrorBoundary>
      </main>
      <DialogOutlet />
      <Toaster position="bottom-right" mobileOffset={{ bottom: 76 }} />
    </div>
  );
}
