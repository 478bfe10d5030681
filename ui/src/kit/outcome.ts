// Every action ends in an outcome that stays in view: in its form while that is open, and otherwise in a toast.
import { useMutation } from "@tanstack/react-query";
import { useEffect, useRef } from "react";
import { toast } from "sonner";
import { ApiError } from "../api/client";

const untilClosed = { duration: Infinity, closeButton: true };

export function reportSuccess(action: string, description: string) {
  toast.success(action, { ...untilClosed, description });
}

/** For a success that leaves something to do. */
export function reportWarning(action: string, description: string) {
  toast.warning(action, { ...untilClosed, description });
}

export function reportFailure(action: string, error: unknown) {
  const detail = error instanceof ApiError && error.detail ? `\n${error.detail}` : "";
  toast.error(action, {
    ...untilClosed,
    description: (error instanceof Error ? error.message : String(error)) + detail,
  });
}

interface Options<In, Out> {
  /** Names the action once its form has gone. */
  name: string;
  act: (input: In) => Promise<Out>;
  /** Follows a success only while the form is open, so it may close a dialog or leave the page. */
  then: (result: Out) => void;
  /** Follows a success that comes later. By default a toast says so. */
  late?: (result: Out) => void;
}

/** The action of a form. It is under way at most once. */
export function useSubmission<In, Out>({
  name,
  act,
  then,
  late = () => reportSuccess(name, "Done."),
}: Options<In, Out>) {
  const open = useRef(false);
  const busy = useRef(false);
  useEffect(() => {
    open.current = true;
    return () => void (open.current = false);
  }, []);
  const { mutate, error, isPending, reset } = useMutation({
    mutationFn: act,
    gcTime: 0,
    onSuccess(result) {
      if (open.current) then(result);
      else late(result);
    },
    onError(error) {
      if (!open.current) reportFailure(name, error);
    },
    onSettled: () => void (busy.current = false),
  });
  function submit(input: In) {
    if (busy.current) return;
    busy.current = true;
    mutate(input);
  }
  return { submit, error, isPending, reset };
}
