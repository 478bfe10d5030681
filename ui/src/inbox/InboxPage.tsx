import { Inbox } from "lucide-react";
import { useQuestions } from "../api/queries";
import { VerbButton } from "../kit/controls";
import { Page } from "../kit/Page";
import { Empty, Loaded } from "../kit/states";
import { useNotificationSwitch } from "./notifications";
import { Questions } from "./Questions";

export function InboxPage() {
  const notifications = useNotificationSwitch();
  const empty = (
    <div className="card">
      <Empty icon={Inbox} title="Nothing is waiting for you">
        <p>Questions from workflows and permission requests from agents arrive here.</p>
      </Empty>
    </div>
  );
  return (
    <Page title="Inbox" narrow actions={notifications && <VerbButton verb={notifications} />}>
      <Loaded query={useQuestions()}>
        {(questions) => <Questions questions={questions} step={20} empty={empty} />}
      </Loaded>
    </Page>
  );
}
