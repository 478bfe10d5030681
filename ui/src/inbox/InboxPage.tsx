import { Inbox } from "lucide-react";
import { isMine, useQuestions } from "../api/queries";
import { Filter, VerbButton } from "../kit/controls";
import { useSelection } from "../kit/environment";
import { count } from "../kit/format";
import { Page } from "../kit/Page";
import { Empty, Loaded } from "../kit/states";
import { useNotificationSwitch } from "./notifications";
import { Questions } from "./Questions";

export function InboxPage() {
  const notifications = useNotificationSwitch();
  const selection = useSelection();
  const query = useQuestions();
  const all = query.data ?? [];
  const mine = all.filter(isMine);
  const everyones = selection.get("for") === "anyone";
  const actions = (
    <>
      {(everyones || mine.length < all.length) && (
        <Filter
          label="Whose questions"
          value={everyones ? "anyone" : ""}
          options={[
            ["", `Waiting for me (${count(mine.length)})`],
            ["anyone", `Waiting for anyone (${count(all.length)})`],
          ]}
          onChoose={(value) => selection.set({ for: value }, true)}
        />
      )}
      {notifications && <VerbButton verb={notifications} />}
    </>
  );
  const empty = (
    <div className="card">
      <Empty icon={Inbox} title="Nothing is waiting for you">
        <p>Questions from workflows and permission requests from agents arrive here.</p>
      </Empty>
    </div>
  );
  return (
    <Page title="Inbox" narrow actions={actions}>
      <Loaded query={query}>
        {() => <Questions key={String(everyones)} questions={everyones ? all : mine} step={20} empty={empty} />}
      </Loaded>
    </Page>
  );
}
