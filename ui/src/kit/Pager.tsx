import { ChevronRight, ChevronsLeft } from "lucide-react";
import { Link } from "wouter";
import { useSelection } from "./environment";

/** The links between a list's pages, whose token is the URL's `page`. */
export function Pager({ next, onNext }: { next: string; onNext: () => void }) {
  const { get, href } = useSelection();
  if (!get("page") && !next) return null;
  return (
    <nav className="buttons end" aria-label="Pages">
      {get("page") && (
        <Link className="button" href={href({ page: "" })}>
          <ChevronsLeft /> First page
        </Link>
      )}
      {next && (
        <Link className="button" href={href({ page: next })} onClick={onNext}>
          Next page <ChevronRight />
        </Link>
      )}
    </nav>
  );
}
