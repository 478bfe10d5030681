import { useMutation } from "@tanstack/react-query";
import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { refresh } from "../api/cache";
import { call } from "../api/client";
import { Failure } from "../kit/states";
import { useMay } from "../shell/caller";

interface Action<T> {
  button: (label: string, icon: LucideIcon) => ReactNode;
  /** Shows the failure of the last press, or else what `describe` makes of its reply. */
  outcome: (describe?: (reply: T) => ReactNode) => ReactNode;
}

/** An operator's POST with no body. It gives a button, and the reply or the failure of the last press, which stays in view. */
export function useAction<T = unknown>(route: string, queryKey: string): Action<T> {
  const operator = useMay("operator");
  const action = useMutation({ mutationFn: () => call<T>("POST", route), onSettled: () => refresh(queryKey) });
  const button = (label: string, Icon: LucideIcon) =>
    operator && (
      <button type="button" className="button" disabled={action.isPending} onClick={() => action.mutate()}>
        <Icon />
        {label}
      </button>
    );
  return {
    button,
    outcome: (describe) =>
      action.error ? <Failure error={action.error} /> : action.isSuccess && describe?.(action.data),
  };
}
