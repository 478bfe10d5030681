import react from "@vitejs/plugin-react";
import { defineConfig } from "vitest/config";

export default defineConfig({
  plugins: [react()],
  build: {
    license: { fileName: "licenses.txt" },
    chunkSizeWarningLimit: 1100,
    // The libraries have a file of their own, so most changes leave it as it is in git and in caches.
    rolldownOptions: { output: { codeSplitting: { groups: [{ name: "libraries", test: /node_modules/ }] } } },
  },
  server: { proxy: { "/api/": { target: process.env.TRELLIS_URL ?? "http://127.0.0.1:7420" } } },
  test: { include: ["src/**/*.test.ts"], testTimeout: 120_000 },
});
