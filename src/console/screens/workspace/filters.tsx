import { useId, useState } from "react";
import { formatOf, isBuiltIn } from "../../../../api/topics.ts";
import { printable } from "../../../tables/words.ts";
import { Icon } from "../../parts/icon.tsx";
import { Link } from "../../parts/link.tsx";
import { SearchBox } from "../../parts/search-box.tsx";
import { go, usePlace } from "../../place.ts";
import { selectorOf } from "./selector.ts";

const FIELD_EXAMPLES = {
  events: "event.status.phase=Failed",
  contracts: "contract.status.phase=Held",
  workers: "worker.pod=decode-0",
  engines: "kind=vllm",
  cache: "kind=CacheBackend",
};

export function Filters({ count, onDown }: { count?: string; onDown?(): void }) {
  const place = usePlace();
  const { topic = "", contract, labels, fields } = place;
  // Only a narrow table folds its selectors away.
  const [isUnfolded, setUnfolded] = useState(false);
  const example = isBuiltIn(topic) ? FIELD_EXAMPLES[topic] : "object.status.phase=Running";
  return (
    <search className="filters" data-unfolded={isUnfolded || Boolean(labels || fields)}>
      <SearchBox onDown={onDown} />
      <button
        type="button"
        className="unfold"
        aria-label="Selectors"
        aria-expanded={isUnfolded}
        onClick={() => setUnfolded(!isUnfolded)}
      >
        <Icon name="filter" />
      </button>
      {(formatOf(topic).labels || labels) && <SelectorBox name="labels" title="Labels" example="tier=gold" />}
      <SelectorBox name="fields" title="Fields" example={example} />
      {contract && (
        <Link className="chip" to={{ ...place, contract: undefined }} title="Show every contract's events">
          contract={printable(contract)}
          <Icon name="close" />
        </Link>
      )}
      <span className="count dim">{count}</span>
    </search>
  );
}

/** The leader applies a selector, so it takes effect on Enter or on leaving the box, and only if it is well formed. */
function SelectorBox({ name, title, example }: { name: "labels" | "fields"; title: string; example: string }) {
  const place = usePlace();
  const applied = place[name] ?? "";
  const [edit, setEdit] = useState<{ of: string; text: string; problem?: string }>();
  const of = `${place.topic} ${applied}`;
  const { text, problem } = edit?.of === of ? edit : { text: applied, problem: undefined };
  const problemId = useId();
  const apply = (): void => {
    const selector = selectorOf({ workspace: place.workspace, topic: place.topic, [name]: text.trim() });
    if (typeof selector === "string") {
      setEdit({ of, text, problem: selector });
      return;
    }
    setEdit(undefined);
    if (text.trim() !== applied) go({ ...place, [name]: text.trim() });
  };
  return (
    <>
      <label className="field selector">
        <span>{title}</span>
        <input
          placeholder={`e.g. ${example}`}
          spellCheck={false}
          autoCapitalize="none"
          value={text}
          aria-invalid={problem !== undefined}
          aria-describedby={problem && problemId}
          onChange={({ target }) => setEdit({ of, text: target.value })}
          onBlur={apply}
          onKeyDown={({ key }) => key === "Enter" && apply()}
        />
      </label>
      {problem && (
        <p id={problemId} className="problem red" role="alert">
          {printable(problem)}
        </p>
      )}
    </>
  );
}
