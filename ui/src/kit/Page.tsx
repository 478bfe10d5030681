import { useEffect, type ReactNode } from "react";
import { useMyQuestions } from "../api/queries";

interface Props {
  title: string;
  /** Above the title, beside it, and at the far end of its line. */
  crumbs?: ReactNode;
  badges?: ReactNode;
  actions?: ReactNode;
  narrow?: boolean;
  children: ReactNode;
}

/** A view, with its heading. It names the browser's tab, with the count of open questions. */
export function Page({ title, crumbs, badges, actions, narrow = false, children }: Props) {
  const open = useMyQuestions()?.length ?? 0;
  useEffect(() => {
    document.title = `${open > 0 ? `(${open}) ` : ""}${title} · Trellis`;
  }, [open, title]);
  return (
    <div className={narrow ? "page narrow" : "page"}>
      <div className="page-head">
        {crumbs && <div className="crumbs">{crumbs}</div>}
        <div className="page-title">
          <h1>{title}</h1>
          {badges}
        </div>
        <div className="buttons">{actions}</div>
      </div>
      {children}
    </div>
  );
}
