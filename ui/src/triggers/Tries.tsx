import type { Delivery } from "../api/types";
import { count } from "../kit/format";
import { Time } from "../kit/Time";

/** Why a delivery or a notification has not gone through, and when it is next tried. */
export function Tries({
  of: { tries, error, next_try_at },
}: {
  of: Pick<Delivery, "tries" | "error" | "next_try_at">;
}) {
  if (!error) return null;
  return (
    <>
      <p className="verbatim">{error}</p>
      <p className="muted">
        {count(tries)} {tries === 1 ? "try" : "tries"}
        {next_try_at && (
          <>
            , the next <Time at={next_try_at} future />
          </>
        )}
      </p>
    </>
  );
}
