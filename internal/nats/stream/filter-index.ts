interface Node<Value> {
  readonly children: Map<string, Node<Value>>;
  value?: Value;
}

/** A value for each subject filter. Finding those that match a subject does not visit the other filters. */
export class FilterIndex<Value> {
  readonly #root: Node<Value> = { children: new Map() };

  /** The filter's value, which is `initial` if the filter is new. */
  ensure(filter: string, initial: Value): Value {
    let node = this.#root;
    for (const token of filter.split(".")) {
      const child = node.children.get(token) ?? { children: new Map() };
      node.children.set(token, child);
      node = child;
    }
    node.value ??= initial;
    return node.value;
  }

  matching(subject: string): Value[] {
    const tokens = subject.split(".");
    const found: Value[] = [];
    const visit = (node: Node<Value> | undefined, depth: number): void => {
      if (!node) return;
      const token = tokens[depth];
      const value = token === undefined ? node.value : node.children.get(">")?.value;
      if (value !== undefined) found.push(value);
      if (token === undefined) return;
      visit(node.children.get(token), depth + 1);
      visit(node.children.get("*"), depth + 1);
    };
    visit(this.#root, 0);
    return found;
  }
}
