import { ChevronLeft, ChevronRight, ChevronsLeft } from "lucide-react";
import { Link } from "wouter";
import { useSelection } from "./environment";

/** For each token that has been followed, that of the page before it. The server pages only forwards. */
const previous = new Map<string, string>();

/** The links between a list's pages, whose token is the URL's `page`. */
export function Pager({ next, onNext }: { next: string; onNext: () => void }) {
  const { get, href } = useSelection();
  if (!get("page") && !next) return null;
  const before = previous.get(get("page"));
  return (
    <nav className="buttons end" aria-label="Pages">
      {get("page") && (
        <Link className="button" href={href({ page: "" })}>
          <ChevronsLeft /> First page
        </Link>
      )}
      {before !== undefined && (
        <Link className="button" href={href({ page: before })} onClick={onNext}>
          <ChevronLeft /> Previous page
        </Link>
      )}
      {next && (
        <Link
          className="button"
          href={href({ page: next })}
          onClick={() => {
            previous.set(next, get("page"));
            onNext();
          }}
        >
          Next page <ChevronRight />
        </Link>
      )}
    </nav>
  );
}
