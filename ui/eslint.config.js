import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  { ignores: ["dist", "test-results"] },
  js.configs.recommended,
  {
    files: ["**/*.{ts,tsx}"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "no-restricted-syntax": [
        "error",
        {
          selector: "JSXAttribute[name.name='dangerouslySetInnerHTML'], MemberExpression[property.name='innerHTML']",
          message: "What runs and agents write must stay text.",
        },
      ],
    },
  },
  {
    files: ["src/**"],
    extends: [hooks.configs.flat.recommended],
    // This rule concerns the React Compiler, which the build does not use.
    rules: { "react-hooks/incompatible-library": "off" },
  },
  { files: ["e2e/testdata/**/*.js"], languageOptions: { globals: { HTMLElement: "readonly" } } },
);
