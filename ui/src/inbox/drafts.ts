import type { Question } from "../api/model";
import type { Draft } from "../forms/SchemaForm";
import { createStore } from "../kit/store";

/**
 * Answers that are being typed, by question. They outlast their form, and even their question.
 * `page` is the run on whose page one was typed, which may be an ancestor of the run that asks.
 */
export const drafts = createStore(new Map<string, { question: Question; draft: Draft; page: string | undefined }>());

export const keepDraft = (question: Question, draft: Draft, page: string | undefined) =>
  drafts.set(new Map(drafts.get()).set(question.id, { question, draft, page }));

export function dropDraft(id: string) {
  const rest = new Map(drafts.get());
  rest.delete(id);
  drafts.set(rest);
}
