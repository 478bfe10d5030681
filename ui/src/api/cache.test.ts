import { QueryObserver } from "@tanstack/react-query";
import { expect, test, vi } from "vitest";
import { cache, refresh } from "./cache";

test("a storm of changes costs few reads, and the last change is never missed", async () => {
  vi.useFakeTimers();
  let [stored, reads] = [0, 0];
  const observer = new QueryObserver(cache, {
    queryKey: ["slow"],
    queryFn() {
      const seen = stored;
      reads++;
      return new Promise<number>((resolve) => setTimeout(() => resolve(seen), 200));
    },
  });
  observer.subscribe(() => null);

  for (const changes of [1, 5000]) {
    for (let i = 0; i < changes; i++) {
      stored++;
      refresh("slow");
      await vi.advanceTimersByTimeAsync(1);
    }
    await vi.advanceTimersByTimeAsync(10_000);
    expect(observer.getCurrentResult().data).toBe(stored);
  }
  expect(reads).toBeLessThan(20);
});
