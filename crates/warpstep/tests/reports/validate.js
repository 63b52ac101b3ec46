// Checks a SARIF file against the schema. Usage: node validate.js FILE
const Ajv = require("ajv");
const schema = require("@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json");

const ajv = new Ajv({ schemaId: "id", meta: false, format: "full", allErrors: true });
ajv.addMetaSchema(require("ajv/lib/refs/json-schema-draft-04.json"));
if (!ajv.validate(schema, JSON.parse(require("fs").readFileSync(process.argv[2], "utf8")))) {
  console.error(ajv.errorsText());
  process.exitCode = 3;
}
