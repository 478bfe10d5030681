import { useMutation } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { call, hasCode, readCaller } from "../api/client";
import { Field } from "../kit/controls";
import { Failure } from "../kit/states";

export function SignIn() {
  const [token, setToken] = useState("");
  const signIn = useMutation({
    mutationFn: () => call("POST", "/session", { token }).then(readCaller),
  });
  useEffect(() => {
    document.title = "Sign in · Trellis";
  }, []);
  return (
    <main className="gate">
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          signIn.mutate();
        }}
      >
        <img src="/icon.svg" alt="" width={36} height={36} />
        <h1>Sign in to Trellis</h1>
        <p className="muted">
          Open the link that <code>trellis serve</code> prints, run <code>trellis open</code>, or paste the token here.
        </p>
        <Field
          label="Token"
          type="password"
          autoComplete="current-password"
          autoFocus
          required
          value={token}
          onChange={(event) => setToken(event.target.value)}
          hint="The host’s TRELLIS_TOKEN, or else the file .trellis/token."
        />
        {signIn.error && (
          <Failure error={hasCode(signIn.error, "unauthorized") ? "That is not this host’s token." : signIn.error} />
        )}
        <button className="button primary" disabled={signIn.isPending}>
          Sign in
        </button>
      </form>
    </main>
  );
}
