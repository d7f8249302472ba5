import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: { console: "readonly", TextEncoder: "readonly" } },
    rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" },
  },
  // The dashboard, and the driver of its tests, which hands functions to the page.
  { files: ["page/**", "driver/**"], languageOptions: { globals: globals.browser } },
  { files: ["driver/**"], languageOptions: { globals: globals.nodeBuiltin } },
];
