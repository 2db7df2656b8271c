import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default typescript.config(
  { ignores: ["target", "ui/dist", "phone/dist", "src-tauri/gen"] },
  js.configs.recommended,
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
  {
    files: ["{ui/src,phone/src,phone/worker}/**/*.{ts,tsx}"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      // An agent's text must never become markup.
      "no-restricted-syntax": ["error", "JSXIdentifier[name=dangerouslySetInnerHTML]", "Identifier[name=/^(inner|outer|insertAdjacent)HTML$/]"],
    },
  },
);
