import { LogOut, Monitor, Moon, Sun } from "lucide-react";
import { call } from "../api/client";
import { attempt, type Verb } from "../kit/controls";
import { createPreference } from "../kit/store";

const theme = createPreference("theme", "system");
const applyTheme = () => (document.documentElement.dataset.theme = theme.get());
theme.subscribe(applyTheme);
applyTheme();

export const settings: Verb[] = [
  { label: "Light theme", icon: Sun, perform: () => theme.set("light") },
  { label: "Dark theme", icon: Moon, perform: () => theme.set("dark") },
  { label: "System theme", icon: Monitor, perform: () => theme.set("system") },
  // Loading the page anew forgets all that it has read.
  {
    label: "Sign out",
    icon: LogOut,
    perform: () => attempt(call("DELETE", "/session").then(() => location.assign("/"))),
  },
];
