import { useQuery } from "@tanstack/react-query";
import { Copy, KeyRound, Plus, Trash2 } from "lucide-react";
import { toast } from "sonner";
import { refresh } from "../api/cache";
import { call, get, path } from "../api/client";
import type { NewToken, Token, TokenList } from "../api/types";
import { Code } from "../kit/Code";
import { Field, IconButton, Select, VerbButton, type Verb } from "../kit/controls";
import { closeDialog, Confirm, Dialog, openDialog } from "../kit/Dialog";
import { useSubmission } from "../kit/outcome";
import { Page } from "../kit/Page";
import { Empty, Failure, Loaded } from "../kit/states";
import { Time } from "../kit/Time";
import { roles, useCaller, useMay, type Role } from "../shell/caller";

const powers: Record<Role, string> = {
  viewer: "reads everything",
  answerer: "also answers questions",
  operator: "also starts and steers runs",
  admin: "also registers code and makes tokens",
};

function Secret({ made }: { made: NewToken }) {
  const copy = () => navigator.clipboard.writeText(made.token).then(() => toast("Copied"));
  return (
    <Dialog title={`The token of ${made.name}`}>
      <p>
        It is shown only this once. It signs in here, and works as <code>TRELLIS_TOKEN</code>.
      </p>
      <Code text={made.token} />
      <div className="buttons end">
        {isSecureContext && <VerbButton verb={{ label: "Copy", icon: Copy, perform: copy }} />}
        <button className="button primary" onClick={closeDialog}>
          Done
        </button>
      </div>
    </Dialog>
  );
}

function TokenForm() {
  const show = (made: NewToken) => openDialog(<Secret made={made} />);
  const making = useSubmission({
    name: "New token",
    act: (fields: FormData) =>
      call<NewToken>("POST", "/tokens", Object.fromEntries(fields)).finally(() => refresh("tokens")),
    then: show,
    // There is no other chance to see the secret.
    late: show,
  });
  return (
    <Dialog title="New token">
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          making.submit(new FormData(event.currentTarget));
        }}
      >
        <Field
          label="Name"
          name="name"
          required
          autoCapitalize="off"
          spellCheck={false}
          hint="Of a person or a program, in lower case. The work log has it beside all that the token does."
        />
        <Select label="Role" name="role">
          {roles.map((role) => (
            <option key={role} value={role}>
              {role}: {powers[role]}
            </option>
          ))}
        </Select>
        {making.error && <Failure error={making.error} />}
        <div className="buttons end">
          <button type="button" className="button" onClick={closeDialog}>
            Back
          </button>
          <button className="button primary" disabled={making.isPending}>
            {making.isPending ? "Working…" : "Make token"}
          </button>
        </div>
      </form>
    </Dialog>
  );
}

const newToken: Verb = { label: "New token", icon: Plus, needs: "admin", perform: () => openDialog(<TokenForm />) };

function TokenRow({ token: { name, role, created_at, created_by } }: { token: Token }) {
  const own = useCaller()?.name === name;
  const remove = () =>
    openDialog(
      <Confirm
        title={`Delete the token of ${name}?`}
        verb="Delete token"
        danger
        act={() => call("DELETE", path`/tokens/${name}`).then(() => refresh("tokens"))}
      >
        <p>
          It stops working within seconds, and every browser that used it is signed out
          {own && ", this one too"}.
        </p>
      </Confirm>,
    );
  return (
    <tr>
      <th scope="row">{name}</th>
      <td>{role}</td>
      <td>
        <Time at={created_at} /> by {created_by}
      </td>
      <td>
        <IconButton icon={Trash2} label={`Delete ${name}`} onClick={remove} />
      </td>
    </tr>
  );
}

function Tokens() {
  // No event tells of tokens.
  const query = useQuery({ queryKey: ["tokens"], queryFn: () => get<TokenList>("/tokens"), staleTime: 0 });
  return (
    <Loaded query={query}>
      {({ tokens }) =>
        tokens.length > 0 ? (
          <table className="tokens" aria-label="Tokens">
            <thead>
              <tr>
                <th>Name</th>
                <th>Role</th>
                <th>Made</th>
                <td />
              </tr>
            </thead>
            <tbody>
              {tokens.map((token) => (
                <TokenRow key={token.name} token={token} />
              ))}
            </tbody>
          </table>
        ) : (
          <Empty icon={KeyRound} title="No named tokens">
            <p>Give each person and program one, so that the work log says who acted. The host’s own is not listed.</p>
          </Empty>
        )
      }
    </Loaded>
  );
}

export function TokensPage() {
  const admin = useMay("admin");
  return (
    <Page title="Tokens" narrow actions={<VerbButton verb={newToken} primary />}>
      <div className="card">{admin ? <Tokens /> : <Empty icon={KeyRound} title="Only an admin manages tokens" />}</div>
    </Page>
  );
}
