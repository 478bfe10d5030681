import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { cache } from "./api/cache";
import { ignoreRepeatedPresses } from "./kit/presses";
import { App } from "./shell/App";
import { followSession } from "./shell/signing";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/forms.css";
import "./styles/content.css";
import "./styles/shell.css";
import "./styles/lists.css";
import "./styles/graph.css";
import "./styles/run.css";
import "./styles/timeline.css";
import "./styles/changes.css";
import "./styles/costs.css";

followSession();
ignoreRepeatedPresses();
createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={cache}>
      <App />
    </QueryClientProvider>
  </StrictMode>,
);
