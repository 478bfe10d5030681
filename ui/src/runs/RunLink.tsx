import { Link } from "wouter";
import { path } from "../api/client";
import { useRun } from "../api/queries";

/** A link to a run of which only the id is at hand. It shows the title once that has been read. */
export function RunLink({ id, className }: { id: string; className?: string }) {
  return (
    <Link className={className} href={path`/runs/${id}`}>
      {useRun(id).data?.title || id}
    </Link>
  );
}
