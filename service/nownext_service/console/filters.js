// Between a filter's text and its form. The form is a list of groups that must all hold. In a group, one condition must.
// A condition is {attribute, test, value}. The value is as a filter writes it, and "" until it is chosen.

export const ITEM_SET = ""; // Stands for the attribute in a test of an item set.

const TOKENS =
  /"(?:[^"]|"")+"|'(?:[^']|'')*'|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[:$]?[\p{L}_][\p{L}\p{N}_]*|[<>!=]+|\S/gu;
const KEYWORD = /^(and|or|not|in|is|in_set|null|true|false)$/i;
const VALUE = /^('.*'|:.+|[-+.\d]*\d.*)$/s;
const ANY_TYPE = ["text", "number", "boolean", "list"];

// By name: the label, the types that it is offered for, and its spellings. The first spelling is the one written.
// In a filter, an item without a value fails `!=` too. People expect it to pass, so the form says so.
export const TESTS = new Map(
  [
    ["has", "includes", ["list"], "$value in $name"],
    ["lacks", "does not include", ["list"], "($value not in $name or $name is null)"],
    ["under", "is under", ["number"], "$name < $value"],
    ["at_most", "is at most", ["number"], "$name <= $value"],
    ["over", "is over", ["number"], "$name > $value"],
    ["at_least", "is at least", ["number"], "$name >= $value"],
    ["is", "is", ["text", "number"], "$name = $value", "$name == $value"],
    ["is_not", "is not", ["text", "number"], "($name != $value or $name is null)"],
    ["yes", "is yes", ["boolean"], "$name", "$name = true"],
    ["no", "is no", ["boolean"], "not $name", "$name = false"],
    ["given", "is given", ANY_TYPE, "$name is not null"],
    ["missing", "is missing", ANY_TYPE, "$name is null"],
    ["in_set", "is in", ["set"], "in_set($value)"],
    ["not_in_set", "is not in", ["set"], "not in_set($value)"],
    ["other", "is given, and is not", [], "$name != $value"],
    ["without", "is given, and does not include", [], "$value not in $name"],
  ].map(([name, label, types, ...spellings]) => [
    name,
    { label, types, spellings, needsValue: spellings[0].includes("$value") },
  ]),
);

const tokensOf = (text) => text.match(TOKENS) ?? [];

export const quoted = (text) => `'${text.replaceAll("'", "''")}'`;
export const unquoted = (value) => (value.startsWith("'") ? value.slice(1, -1).replaceAll("''", "'") : value);
export const parametersIn = (text) =>
  tokensOf(text)
    .filter((token) => /^:./.test(token))
    .map((token) => token.slice(1));

// Conditions that have no value yet are left out.
export function writeFilter(groups) {
  const isWhole = ({ test, value }) => value || !TESTS.get(test).needsValue;
  const written = groups.map((group) => group.filter(isWhole).map(writeCondition)).filter((group) => group.length);
  return written
    .map((group) => (group.length > 1 && written.length > 1 ? `(${group.join(" or ")})` : group.join(" or ")))
    .join(" and ");
}

function writeCondition({ attribute, test, value }) {
  const isPlain = /^[A-Za-z_]\w*$/.test(attribute) && !KEYWORD.test(attribute);
  const name = isPlain ? attribute : `"${attribute.replaceAll('"', '""')}"`;
  return TESTS.get(test).spellings[0].replace(/\$name|\$value/g, (slot) => (slot === "$name" ? name : value));
}

// Returns the groups, or null if the form cannot show this filter.
export function readFilter(text) {
  const tokens = tokensOf(text);
  if (!tokens.length) return [];
  const alternatives = readAlternatives(tokens);
  if (alternatives) return [alternatives];
  const groups = split(tokens, "and").map(readGroup);
  return groups.every(Boolean) ? groups : null;
}

function readGroup(tokens) {
  const condition = readCondition(tokens);
  if (condition) return [condition];
  return tokens[0] === "(" && tokens.at(-1) === ")" && readAlternatives(tokens.slice(1, -1));
}

function readAlternatives(tokens) {
  const conditions = split(tokens, "or").map(readCondition);
  return conditions.every(Boolean) && conditions;
}

// At each of these words that is outside all brackets.
function split(tokens, word) {
  const parts = [[]];
  let depth = 0;
  for (const token of tokens) {
    depth += (token === "(") - (token === ")");
    if (!depth && token.toLowerCase() === word) parts.push([]);
    else parts.at(-1).push(token);
  }
  return parts;
}

function readCondition(tokens) {
  for (const [test, { spellings }] of TESTS) {
    for (const pattern of spellings.map(tokensOf).filter((own) => own.length === tokens.length)) {
      const found = {};
      const fits = (wanted, place) => {
        const token = tokens[place];
        if (wanted === "$value") return VALUE.test(token) && (found.value = token);
        if (wanted !== "$name") return token.toLowerCase() === wanted;
        const name = nameIn(token);
        return name && (found.attribute ??= name) === name;
      };
      if (pattern.every(fits)) return { attribute: found.attribute ?? ITEM_SET, test, value: found.value ?? "" };
    }
  }
  return null;
}

function nameIn(token) {
  if (/^".+"$/s.test(token)) return token.slice(1, -1).replaceAll('""', '"');
  return /^[\p{L}_]/u.test(token) && !KEYWORD.test(token) && token;
}
