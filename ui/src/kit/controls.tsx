import * as Dropdown from "@radix-ui/react-dropdown-menu";
import { Ellipsis, LoaderCircle, type LucideIcon } from "lucide-react";
import { useId, type ComponentProps, type ReactNode } from "react";
import { Link } from "wouter";
import { useOffered, type Role } from "../shell/caller";
import { useSelection } from "./environment";
import { reportFailure } from "./outcome";
import { createStore, useStore } from "./store";

/** Something that a person can do: a button, a menu's item or a line of the palette. */
export interface Verb {
  label: string;
  icon: LucideIcon;
  danger?: boolean;
  /** The lowest role that it is offered to. */
  needs?: Role;
  /** One that returns a promise is under way until that settles. Call it through `perform`. */
  perform: () => unknown;
}

/** The verbs that are under way, each as its label and the address of its page. */
const underWay = createStore<string[]>([]);
const keyOf = ({ label }: Pick<Verb, "label">) => `${label} ${location.href}`;

/** Carries a verb out, unless it is under way, and reports if it fails. */
export function perform(verb: Pick<Verb, "label" | "perform">) {
  const key = keyOf(verb);
  if (underWay.get().includes(key)) return;
  const action = verb.perform();
  if (!(action instanceof Promise)) return;
  underWay.set([...underWay.get(), key]);
  void action
    .catch((error: unknown) => reportFailure(verb.label, error))
    .finally(() => underWay.set(underWay.get().filter((other) => other !== key)));
}

export function VerbButton({ verb, primary }: { verb: Verb; primary?: boolean }) {
  const offered = useOffered();
  const busy = useStore(underWay).includes(keyOf(verb));
  if (!offered(verb)) return null;
  const { label, icon: Icon } = verb;
  return (
    <button
      type="button"
      className={primary ? "button primary" : "button"}
      aria-disabled={busy}
      onClick={() => perform(verb)}
    >
      {busy ? <LoaderCircle className="spin" /> : <Icon />}
      {label}
    </button>
  );
}

export function IconButton({
  icon: Icon,
  label,
  ...rest
}: { icon: LucideIcon; label: string } & ComponentProps<"button">) {
  return (
    <button type="button" className="button quiet icon" aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}

export function Menu({ label, verbs, icon = Ellipsis }: { label: string; verbs: Verb[]; icon?: LucideIcon }) {
  const offered = verbs.filter(useOffered());
  if (offered.length === 0) return null;
  return (
    <Dropdown.Root modal={false}>
      <Dropdown.Trigger asChild>
        <IconButton icon={icon} label={label} />
      </Dropdown.Trigger>
      <Dropdown.Portal>
        <Dropdown.Content className="menu" align="end" sideOffset={4} collisionPadding={8}>
          {offered.map((verb) => (
            <Dropdown.Item
              key={verb.label}
              className="menu-item"
              data-danger={verb.danger}
              onSelect={() => perform(verb)}
            >
              <verb.icon />
              {verb.label}
            </Dropdown.Item>
          ))}
        </Dropdown.Content>
      </Dropdown.Portal>
    </Dropdown.Root>
  );
}

export function Field({ label, hint, ...input }: { label: string; hint?: string } & ComponentProps<"input">) {
  const id = useId();
  return (
    <div className={input.type === "checkbox" ? "field checkbox" : "field"}>
      <label htmlFor={id}>{label}</label>
      <input
        id={id}
        aria-describedby={hint && `${id}-hint`}
        autoComplete="off"
        inputMode={input.type === "number" ? "decimal" : undefined}
        {...input}
      />
      {hint && (
        <p id={`${id}-hint`} className="hint">
          {hint}
        </p>
      )}
    </div>
  );
}

export function Select({ label, ...select }: { label: string } & ComponentProps<"select">) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <select id={id} {...select} />
    </div>
  );
}

/** A list's filter. Each option is a value and its text, which is the value by default. */
export function Filter(props: {
  label: string;
  value: string;
  options: string[][];
  onChoose: (value: string) => void;
}) {
  return (
    <select aria-label={props.label} value={props.value} onChange={(event) => props.onChoose(event.target.value)}>
      {props.options.map(([value, text]) => (
        <option key={value} value={value}>
          {text ?? value}
        </option>
      ))}
    </select>
  );
}

export interface Tab {
  id: string;
  label: string;
  content: ReactNode;
}

/** Tabs whose choice is a parameter of the URL. The first is the default. */
export function Tabs({ label, param, tabs }: { label: string; param: string; tabs: Tab[] }) {
  const selection = useSelection();
  const chosen = tabs.find((tab) => tab.id === selection.get(param)) ?? tabs[0];
  return (
    <>
      <nav className="tabs" aria-label={label}>
        {tabs.map((tab) => (
          <Link key={tab.id} href={selection.href({ [param]: tab.id })} replace aria-current={tab === chosen}>
            {tab.label}
          </Link>
        ))}
      </nav>
      <div key={chosen?.id} className="tab stack">
        {chosen?.content}
      </div>
    </>
  );
}

/** Terms with their values. Those without a value are left out. */
export function Facts({ facts, className = "facts" }: { facts: [string, ReactNode][]; className?: string }) {
  return (
    <dl className={className}>
      {facts.map(
        ([term, value], i) =>
          !!value && (
            <div key={i}>
              <dt>{term}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
