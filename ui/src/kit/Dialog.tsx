import * as Radix from "@radix-ui/react-dialog";
import { X } from "lucide-react";
import { useState, type ReactNode } from "react";
import { useSubmission } from "./outcome";
import { Failure } from "./states";
import { createStore, useStore } from "./store";

// A dialog stands apart from what opened it, so a live update that takes the opener away leaves it be.
const current = createStore<ReactNode>(null);
export const openDialog = (dialog: ReactNode) => current.set(dialog);
export const closeDialog = () => current.set(null);
export const hasDialog = () => current.get() !== null;
export const DialogOutlet = () => useStore(current);

interface DialogProps {
  title: string;
  /** A bare dialog shows no heading, and closes at a click beside it. */
  bare?: boolean;
  children: ReactNode;
}

export function Dialog({ title, bare = false, children }: DialogProps) {
  const [opener] = useState(document.activeElement);
  return (
    <Radix.Root open onOpenChange={closeDialog}>
      <Radix.Portal>
        <Radix.Overlay className="overlay">
          <Radix.Content
            className={bare ? "dialog bare" : "dialog"}
            aria-describedby={undefined}
            onInteractOutside={(event) => {
              if (!bare) event.preventDefault();
            }}
            onCloseAutoFocus={() => {
              if (!hasDialog() && opener instanceof HTMLElement) opener.focus();
            }}
          >
            <Radix.Title className={bare ? "unseen" : undefined}>{title}</Radix.Title>
            {children}
            {!bare && (
              <Radix.Close className="button quiet icon dialog-close" aria-label="Close">
                <X />
              </Radix.Close>
            )}
          </Radix.Content>
        </Radix.Overlay>
      </Radix.Portal>
    </Radix.Root>
  );
}

interface ConfirmProps {
  title: string;
  verb: string;
  danger?: boolean;
  /** Gets the fields among the children. If it fails, the dialog stays, with the error. */
  act: (field: (name: string) => string) => Promise<unknown>;
  children?: ReactNode;
}

/** A dialog that asks before it acts. */
export function Confirm({ title, verb, danger = false, act, children }: ConfirmProps) {
  const action = useSubmission({ name: title.replace(/\?$/, ""), act, then: closeDialog });
  return (
    <Dialog title={title}>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          const fields = new FormData(event.currentTarget);
          action.submit((name) => ((fields.get(name) as string | null) ?? "").trim());
        }}
      >
        {children}
        {action.error && <Failure error={action.error} />}
        <div className="buttons end">
          <button type="button" className="button" onClick={closeDialog}>
            Back
          </button>
          <button className={danger ? "button danger" : "button primary"} disabled={action.isPending}>
            {action.isPending ? "Working…" : verb}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
