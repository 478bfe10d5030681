import type { ComponentProps } from "react";
import { get, path } from "../api/client";
import type { Run } from "../api/types";
import { Field } from "../kit/controls";

/** A text field, since a number field drops a decimal comma: 0,5 would become 5. */
export const BudgetField = (props: Omit<ComponentProps<typeof Field>, "label">) => (
  <Field
    label="Budget in USD"
    inputMode="decimal"
    pattern="\s*(\d+\.?\d*|\.\d+)(e[+\-]?\d{1,2})?\s*"
    title="A number with a decimal point, such as 0.5"
    {...props}
  />
);

/** A run's budget or, for a child that has none, its nearest ancestor's. */
export async function budgetOver(run: Run): Promise<number | undefined> {
  if (run.budget_usd !== undefined || !run.parent) return run.budget_usd;
  return budgetOver(await get<Run>(path`/runs/${run.parent.run_id}`));
}
