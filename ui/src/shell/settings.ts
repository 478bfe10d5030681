import { KeyRound, LogOut, Monitor, Moon, Sun } from "lucide-react";
import { navigate } from "wouter/use-browser-location";
import type { Verb } from "../kit/controls";
import { createPreference } from "../kit/store";
import { signOut } from "./signing";

const theme = createPreference("theme", "system");
const applyTheme = () => (document.documentElement.dataset.theme = theme.get());
theme.subscribe(applyTheme);
applyTheme();

export const settings: Verb[] = [
  { label: "Tokens", icon: KeyRound, needs: "admin", perform: () => navigate("/tokens") },
  { label: "Light theme", icon: Sun, perform: () => theme.set("light") },
  { label: "Dark theme", icon: Moon, perform: () => theme.set("dark") },
  { label: "System theme", icon: Monitor, perform: () => theme.set("system") },
  { label: "Sign out", icon: LogOut, perform: signOut },
];
