import { Bell, BellOff } from "lucide-react";
import { useEffect, useRef } from "react";
import { navigate } from "wouter/use-browser-location";
import { useMyQuestions } from "../api/queries";
import type { Verb } from "../kit/controls";
import { plural } from "../kit/format";
import { createPreference, useStore } from "../kit/store";

const preference = createPreference("notifications", "off");
// A phone's browser notifies only through a service worker.
const supported = "Notification" in window && isSecureContext && !matchMedia("(pointer: coarse)").matches;

const useEnabled = () => useStore(preference) === "on" && supported && Notification.permission === "granted";

async function enable() {
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error("The browser blocks notifications from this page. Allow them in its site settings.");
  }
  preference.set("on");
}

/** The verb that turns notifications on or off, where the browser has them. */
export function useNotificationSwitch(): Verb | undefined {
  const enabled = useEnabled();
  if (!supported) return undefined;
  return enabled
    ? { label: "Stop notifying", icon: BellOff, perform: () => preference.set("off") }
    : { label: "Notify me", icon: Bell, perform: enable };
}

/** Announces the questions that arrive while the person is looking elsewhere. */
export function useNotifications() {
  const questions = useMyQuestions();
  const enabled = useEnabled();
  const seen = useRef<Set<string>>(undefined);
  useEffect(() => {
    if (!questions) return;
    const fresh = questions.filter((q) => seen.current?.has(q.id) === false);
    seen.current = new Set(questions.map((q) => q.id));
    const [first] = fresh;
    if (!first || !enabled || document.hasFocus()) return;
    const title = fresh.length > 1 ? plural(fresh.length, "new question") : first.run_title || first.workflow;
    // By its tag, the notifications of several tabs become one.
    const note = new Notification(title, { body: first.prompt.slice(0, 200), tag: first.id, icon: "/icon.svg" });
    note.onclick = () => {
      window.focus();
      navigate("/inbox");
      note.close();
    };
  }, [questions, enabled]);
}
