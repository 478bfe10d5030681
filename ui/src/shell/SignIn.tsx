import { useMutation, useQuery } from "@tanstack/react-query";
import { LogIn } from "lucide-react";
import { useEffect, useState } from "react";
import { get, hasCode } from "../api/client";
import { rememberPlace } from "../api/session";
import type { SingleSignOn } from "../api/types";
import { Field } from "../kit/controls";
import { Failure } from "../kit/states";
import { useStore } from "../kit/store";
import { useCaller } from "./caller";
import { refusal, signIn } from "./signing";

const reasons = new Map([
  ["unauthorized", "The token in that link is wrong, or has been changed or deleted."],
  ["throttled", "Too many wrong tokens have been tried. Wait a little, and try again."],
  ["unavailable", "Nobody can sign in just now, because the host’s blob store is failing."],
  ["expired", "That sign-in has expired, has been used, or began in another browser. Try again."],
  ["denied", "Your provider did not sign you in."],
  ["unverified", "Your provider gave no verified e-mail address for you."],
  ["no_role", "You have no role here. Ask an admin to add your address or your group."],
  ["provider", "Single sign-on failed: the provider is out of reach, or its reply was wrong. The host’s log says why."],
  ["no_oidc", "This host has no single sign-on."],
]);

export function SignIn() {
  const [token, setToken] = useState("");
  const attempt = useMutation({ mutationFn: signIn });
  const signOn = useQuery({ queryKey: ["sign-on"], queryFn: () => get<SingleSignOn>("/oidc"), staleTime: 0 }).data?.url;
  const refused = useStore(refusal);
  const already = useCaller();
  useEffect(() => {
    document.title = "Sign in · Trellis";
  }, []);
  return (
    <main className="gate">
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          attempt.mutate(token);
        }}
      >
        <img src="/icon.svg" alt="" width={36} height={36} />
        <h1>Sign in to Trellis</h1>
        {refused !== undefined && attempt.isIdle && <Failure error={reasons.get(refused) ?? "Signing in failed."} />}
        {signOn && (
          <a className="button primary" href={signOn} onClick={rememberPlace}>
            <LogIn /> Use single sign-on
          </a>
        )}
        <p className="muted">
          {signOn ? "Or open" : "Open"} the link that <code>trellis serve</code> prints, run <code>trellis open</code>,
          or paste a token here.
        </p>
        <Field
          label="Token"
          type="password"
          autoComplete="current-password"
          autoFocus
          required
          value={token}
          onChange={(event) => setToken(event.target.value)}
          hint="Your own, or the host’s: its TRELLIS_TOKEN, or else the file .trellis/token."
        />
        {attempt.error && (
          <Failure
            error={hasCode(attempt.error, "unauthorized") ? "That token is wrong, or has been deleted." : attempt.error}
          />
        )}
        <button className={signOn ? "button" : "button primary"} disabled={attempt.isPending}>
          Sign in
        </button>
        {already && (
          <button type="button" className="button quiet" onClick={() => refusal.set(undefined)}>
            <span className="clip">Go on as {already.name}</span>
          </button>
        )}
      </form>
    </main>
  );
}
