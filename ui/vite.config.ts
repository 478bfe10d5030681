import react from "@vitejs/plugin-react";
import { defineConfig } from "vitest/config";

export default defineConfig({
  plugins: [react()],
  // The package's default file has its dependencies built in, which would keep their licences out of licenses.txt.
  resolve: { alias: { "react-diff-view": "react-diff-view/esm/index.js" } },
  build: {
    license: { fileName: "licenses.txt" },
    chunkSizeWarningLimit: 1100,
    // The libraries have a file of their own, so most changes leave it as it is in git and in caches.
    // Those that the first page does not need are left to the file that imports them.
    rolldownOptions: {
      output: { codeSplitting: { groups: [{ name: "libraries", test: /node_modules/, tags: ["$initial"] }] } },
    },
  },
  server: { proxy: { "/api/": { target: process.env.TRELLIS_URL ?? "http://127.0.0.1:7420" } } },
  test: {
    include: ["src/**/*.test.ts"],
    testTimeout: 120_000,
    // Node 20 has JSON.rawJSON only behind a flag.
    execArgv: "rawJSON" in JSON ? [] : ["--harmony-json-parse-with-source"],
    server: { deps: { inline: ["react-diff-view"] } },
  },
});
