// A press acts once, and only on what has been in its place long enough to be read.
import { useEffect, useState, type RefObject } from "react";
import { useVisible } from "./environment";

/**
 * Drops the second click of a double one, and a key that is held down: by then another button may be in that place.
 * A button that is meant to be pressed in a row has `data-repeats`.
 */
export function ignoreRepeatedPresses() {
  const onButton = ({ target }: Event) => target instanceof Element && !!target.closest("button:not([data-repeats])");
  const drop = (type: "click" | "keydown", repeated: (event: MouseEvent & KeyboardEvent) => boolean) =>
    addEventListener(
      type,
      (event) => {
        if (!repeated(event as MouseEvent & KeyboardEvent)) return;
        event.preventDefault();
        event.stopPropagation();
      },
      true,
    );
  drop("click", (event) => event.detail > 1 && onButton(event));
  drop("keydown", (event) => {
    const sends = onButton(event) || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement;
    return event.repeat && event.key === "Enter" && sends;
  });
}

/** In milliseconds. It is longer than it takes to stop a click that is under way. */
const readingTime = 800;

/** Whether an element has been in one place of a visible page for readingTime. */
export function useSteady(element: RefObject<HTMLElement | null>) {
  const visible = useVisible();
  const [steady, setSteady] = useState(false);
  useEffect(() => {
    if (!visible) return;
    let top: number | undefined;
    let timer: ReturnType<typeof setTimeout> | undefined;
    function look() {
      const now = (element.current?.getBoundingClientRect().top ?? 0) + scrollY;
      if (top !== undefined && Math.abs(now - top) < 8) return;
      top = now;
      setSteady(false);
      clearTimeout(timer);
      timer = setTimeout(() => setSteady(true), readingTime);
    }
    const changes = new MutationObserver(look);
    const sizes = new ResizeObserver(look);
    changes.observe(document.body, { childList: true, subtree: true });
    sizes.observe(document.body);
    return () => {
      changes.disconnect();
      sizes.disconnect();
      clearTimeout(timer);
      setSteady(false);
    };
  }, [element, visible]);
  return steady;
}
