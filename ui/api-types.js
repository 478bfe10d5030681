// Writes the file that it is given: one line for each schema of the OpenAPI document.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { argv } from "node:process";
import openapiTS, { astToString } from "openapi-typescript";
import { format } from "prettier";

const document = JSON.parse(execFileSync("go", ["run", "openapi.go"], { encoding: "utf8" }));
const ast = await openapiTS({ ...document, paths: {} });
const components = ast.find((node) => node.name?.text === "components");
const schemas = components.members.find((member) => member.name.text === "schemas").type.members;
const text = schemas
  .map(
    ({ name, type }) => `export type ${name.text} = ${astToString(type, { formatOptions: { removeComments: true } })}`,
  )
  .join("")
  .replaceAll(/components\["schemas"\]\["(\w+)"\]/g, "$1");
const header = "// Code generated from the OpenAPI document by npm run api-types. DO NOT EDIT.\n";
writeFileSync(
  argv[2],
  await format(header + text, { parser: "typescript", printWidth: Infinity, objectWrap: "collapse" }),
);
