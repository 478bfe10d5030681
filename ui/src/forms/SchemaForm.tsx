// The package's index also exports a test helper, which needs Ajv.
import Form from "@rjsf/core/lib/components/Form.js";
import { ariaDescribedByIds } from "@rjsf/utils";
import type { DescriptionFieldProps, IconButtonProps, ValidatorType, WidgetProps } from "@rjsf/utils";
import { ArrowDown, ArrowUp, Plus, X, type LucideIcon } from "lucide-react";
import { useEffect, useId, useMemo, useRef, useState, type ReactNode } from "react";
import { ApiError } from "../api/client";
import { parseExact } from "../api/json";
import type { Schema } from "../api/model";
import { IconButton } from "../kit/controls";
import { Failure } from "../kit/states";
import { useUnsent } from "../kit/unsent";
import { blanks, errorTree, locate, misfits, type Fault } from "./problems";
import { decode, encode, formSchema, isBegun, needsTyping } from "./schema";

// The server validates. The library's own validator compiles schemas with eval, which the page's policy forbids.
const validator: ValidatorType = {
  validateFormData: () => ({ errors: [], errorSchema: {} }),
  isValid: () => true,
  rawValidation: () => ({}),
};

const placeholders: Record<string, string> = {
  json: "JSON, or plain text",
  "date-time": "2030-01-31T09:00:00Z",
  duration: "90s, 5m or 1h30m; a bare number is nanoseconds",
};

/** A text box that grows with its text, since any string may be a prompt of many lines. */
function TextWidget({ id, value, schema, required, rawErrors, onChange }: WidgetProps) {
  const Box = schema.$comment === "number" || schema.$comment === "duration" ? "input" : "textarea";
  return (
    <Box
      id={id}
      className={schema.$comment}
      value={typeof value === "string" ? value : ""}
      placeholder={placeholders[schema.$comment ?? ""]}
      aria-required={required}
      aria-invalid={!!rawErrors?.length}
      aria-describedby={ariaDescribedByIds(id)}
      autoComplete="off"
      inputMode={schema.$comment === "number" ? "decimal" : undefined}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}

const tool = (icon: LucideIcon, label: string) =>
  function Tool({ onClick, disabled }: IconButtonProps) {
    return <IconButton icon={icon} label={label} onClick={onClick} disabled={disabled} />;
  };

const widgets = { TextWidget };
const templates = {
  DescriptionFieldTemplate: ({ id, description }: DescriptionFieldProps) =>
    description ? (
      <p id={id} className="hint">
        {description}
      </p>
    ) : null,
  ButtonTemplates: {
    AddButton: ({ onClick }: IconButtonProps) => (
      <button type="button" className="button add" onClick={onClick}>
        <Plus /> Add
      </button>
    ),
    RemoveButton: tool(X, "Remove"),
    MoveUpButton: tool(ArrowUp, "Move up"),
    MoveDownButton: tool(ArrowDown, "Move down"),
  },
};

/** What has been typed: into the fields, or as JSON if that is set. */
export interface Draft {
  fields?: unknown;
  json?: string | undefined;
}

export const hasContent = ({ fields, json }: Draft) => !!json || isBegun(fields);

interface Props {
  /** Null for a form that has only its children. */
  schema: Schema | null;
  /** Names a value that is no object. */
  label: string;
  draft: Draft;
  onDraft: (draft: Draft) => void;
  /** Gets the value's JSON text. */
  onSubmit: (value: string | undefined) => void;
  submission: { error: Error | null; isPending: boolean };
  verb: string;
  /** Refuses a single field that is left blank, which otherwise sends no value. */
  required?: boolean;
  disabled?: boolean;
  children?: ReactNode;
}

export function SchemaForm(props: Props) {
  const { schema, label, draft, onDraft, onSubmit, submission, verb, required, disabled, children } = props;
  const id = useId();
  const { error, isPending } = submission;
  const drawn = useMemo(() => {
    const drawn = formSchema(schema ?? true, label);
    return drawn.type === "object" ? { ...drawn, title: "" } : drawn;
  }, [schema, label]);
  const inFields = schema !== null && draft.json === undefined;
  const [blank, setBlank] = useState<Fault[]>([]);
  // The server's problems are about the fields as they were sent.
  const [sent, setSent] = useState<unknown>();
  const problems = useMemo(() => {
    if (!inFields) return undefined;
    const found =
      blank.length > 0 || !(error instanceof ApiError) ? blank : error.problems.map((p) => locate(schema, sent, p));
    return found.length > 0 ? errorTree(found) : undefined;
  }, [inFields, schema, blank, error, sent]);
  const [unfit, setUnfit] = useState<Fault[]>([]);
  useUnsent(hasContent(draft));
  const value = () => (schema === null ? undefined : (draft.json ?? encode(schema, draft.fields)));

  const jsonBox = useRef<HTMLTextAreaElement>(null);
  useEffect(() => {
    try {
      JSON.parse(draft.json ?? "null");
      jsonBox.current?.setCustomValidity("");
    } catch (cause) {
      jsonBox.current?.setCustomValidity(String(cause));
    }
  }, [draft.json]);

  /** Finds the blanks. A row with no key, or with another's, would not survive as JSON. */
  function check(schema: Schema, onlyKeys = false) {
    const optional = !required && needsTyping(schema);
    const found = blanks(schema, draft.fields, !optional).filter((fault) => !onlyKeys || fault.key);
    setBlank(found);
    return found.length === 0;
  }
  function switchOver(schema: Schema) {
    if (inFields) {
      if (check(schema, true)) onDraft({ json: JSON.stringify(parseExact(value() ?? "null"), null, 2) });
    } else if (jsonBox.current?.reportValidity()) {
      const pasted = parseExact(draft.json ?? "null");
      const found = misfits(schema, pasted);
      setUnfit(found);
      if (found.length === 0) onDraft({ fields: decode(schema, pasted) });
    }
  }

  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        if (isPending || disabled || (inFields && !check(schema))) return;
        setSent(draft.fields);
        onSubmit(value());
      }}
      onInvalidCapture={({ target }) => (target as Element).closest("details")?.setAttribute("open", "")}
      onKeyDown={(event) => {
        if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) event.currentTarget.requestSubmit();
      }}
    >
      {inFields && (
        <Form
          tagName="div"
          idPrefix={id}
          schema={drawn}
          formData={draft.fields}
          onChange={({ formData }) => onDraft({ fields: formData })}
          validator={validator}
          extraErrors={problems}
          showErrorList={false}
          widgets={widgets}
          templates={templates}
        >
          <></>
        </Form>
      )}
      {schema !== null && !inFields && (
        <textarea
          className="json tall"
          aria-label={`${label} as JSON`}
          spellCheck={false}
          value={draft.json}
          ref={jsonBox}
          onChange={(event) => {
            setUnfit([]);
            onDraft({ json: event.target.value });
          }}
        />
      )}
      {unfit.length > 0 && (
        <Failure
          error={`The fields cannot show this value: ${unfit.map(({ at, message }) => `${at.join(".") || "it"} ${message}`).join("; ")}.`}
        />
      )}
      {children}
      {(problems ?? error) && <Failure error={problems ? "Correct what is marked above, and try again." : error} />}
      <div className="buttons">
        <button className="button primary" disabled={isPending || disabled}>
          {isPending ? "Working…" : verb}
        </button>
        {schema !== null && (
          <button type="button" className="button quiet" onClick={() => switchOver(schema)}>
            {inFields ? "Edit as JSON" : "Back to the fields"}
          </button>
        )}
      </div>
    </form>
  );
}
