// The filter box. It takes what the commands take, such as `pods`, `deploy/web` and `svc,cm`, or else a part of a name.

// `kindNames` has the names that each kind goes by. Gives a test of a line, or null if there is nothing to filter by.
export function parseFilter(text, kindNames) {
  const kindsNamed = (word) => {
    const wanted = word.split(",").map((name) => name.split(".")[0]);
    return new Set(Object.keys(kindNames).filter((kind) => kindNames[kind].some((name) => wanted.includes(name))));
  };
  const kindOf = ({ kind, group }) => (group ? `${kind}.${group}` : kind);
  const tests = text.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    const [first, name] = word.split("/");
    const kinds = kindsNamed(first);
    if (kinds.size === 0) return (line) => `${line.namespace} ${line.kind}/${line.name}`.toLowerCase().includes(word);
    if (name === undefined) return (line) => kinds.has(kindOf(line)) || line.name === word;
    return (line) => kinds.has(kindOf(line)) && line.name.toLowerCase().includes(name);
  });
  return tests.length ? (line) => tests.every((test) => test(line)) : null;
}
