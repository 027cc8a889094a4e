// Every field of a spec, from the controller's own OpenAPI document.

import { getPatiently } from "../api.js";
import { h } from "../dom.js";
import { setting } from "../format.js";
import { heading, menu, table } from "../parts/blocks.js";

const nameOf = (reference) => reference.split("/").at(-1);
const withCode = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export function fields() {
  let schemas;
  return {
    async load(query) {
      schemas ??= (await getPatiently("../openapi.json")).components.schemas;
      return query;
    },
    title: () => "Spec reference",
    render(query) {
      const { properties } = schemas.ExperimentSpec;
      const agents = properties.agent.oneOf.find((x) => x.discriminator).discriminator.mapping;
      const agent = Object.hasOwn(agents, query.agent) ? query.agent : "auto";
      const own = { $ref: agents[agent], description: schemas[nameOf(agents[agent])].description };
      const list = (label, schema) => h("div.card", table(label, [
        ["Field", ([path]) => h("code", path.split(/(?<=[._])/).map((part) => [part, h("wbr")])), "path"],
        ["Meaning", ([, field]) => [withCode(field.description), field.default != null && h("small", `Default: ${setting(field.default)}`)], "prose"],
      ], fieldsOf(schemas, schema)));
      return [
        heading({ title: "Spec reference", actions: menu("Agent", "agent", agent, Object.keys(agents).map((x) => [x, `agent.type: ${x}`])) }),
        list("Fields of an experiment", { properties: { ...properties, agent: own } }),
        h("h2", "A sweep"),
        list("Fields of a sweep", schemas.SweepSpec),
      ];
    },
  };
}

/** Pairs of a dotted path and its schema. A section that can hold itself is listed once. */
function fieldsOf(schemas, schema, prefix = "", within = []) {
  if (schema.$ref) {
    return within.includes(schema.$ref) ? [] : fieldsOf(schemas, schemas[nameOf(schema.$ref)], prefix, [...within, schema.$ref]);
  }
  const own = Object.entries(schema.properties ?? {}).flatMap(([name, field]) => [
    ...(field.description ? [[prefix + name, field]] : []),
    ...fieldsOf(schemas, field, `${prefix}${name}.`, within),
  ]);
  const ofChoices = (schema.anyOf ?? schema.oneOf ?? []).flatMap((one) => fieldsOf(schemas, one, prefix, within));
  const ofItems = schema.items ? fieldsOf(schemas, schema.items, prefix.replace(/\.$/, "[]."), within) : [];
  return [...own, ...ofChoices, ...ofItems];
}
