import { memo, useMemo } from "react";
import type { TopicInfo } from "../../../../api/operations.ts";
import type { AnyData } from "../../../../api/topics.ts";
import { printable } from "../../../tables/words.ts";
import { contentOf, Layout, labelsOf, titleOf } from "../../data/cells.ts";
import type { State } from "../../data/lines.ts";
import { objectsOf } from "../../data/objects.ts";
import { Link } from "../../parts/link.tsx";
import { Cell } from "../../parts/text.tsx";
import { usePlace } from "../../place.ts";
import { Difference, Json } from "./json.tsx";
import { relationsOf } from "./relations.ts";

interface Props {
  readonly topic: string;
  readonly state: State;
  readonly topics: readonly TopicInfo[];
}

export const Details = memo(function Details({ topic, state, topics }: Props) {
  const place = usePlace();
  const { json, previousJson, changedAt, left } = state;
  const data = useMemo((): AnyData => JSON.parse(json), [json]);
  const layout = new Layout(topic, false);
  const cells = layout.cellsOf(data);
  const facts = layout.headings
    .slice(1)
    .filter((heading) => !["LABELS", "JOINED", "AGE"].includes(heading) && contentOf(cells, heading));
  const labels = labelsOf(topic, data);
  const objects = objectsOf(data);
  const created = objects[0]?.resource?.metadata.creationTimestamp;
  const relations = relationsOf(topic, data, topics);
  const time = changedAt === undefined ? undefined : new Date(changedAt).toLocaleTimeString();

  return (
    <>
      {left && <p className="remark red">It was deleted at {time}. This is the last state that was seen.</p>}
      {data.truncated && (
        <p className="remark yellow">It is larger than NATS carries, so its objects have only their identity.</p>
      )}
      <dl className="facts">
        {facts.map((heading) => (
          <div key={heading}>
            <dt>{titleOf(heading)}</dt>
            <dd>
              <Cell span={cells.get(heading)} />
            </dd>
          </div>
        ))}
        {created && (
          <div>
            <dt>Created</dt>
            <dd>{new Date(created).toLocaleString()}</dd>
          </div>
        )}
        {labels.length > 0 && (
          <div>
            <dt>Labels</dt>
            <dd className="chips">
              {labels.map((label) => (
                <Link key={label} className="chip" to={{ ...place, labels: label }} title="Filter by this label">
                  {printable(label)}
                </Link>
              ))}
            </dd>
          </div>
        )}
        {relations.map(({ role, kind, name, to, isMissing }) => (
          <div key={`${role} ${kind} ${name}`}>
            <dt>{printable(role)}</dt>
            <dd>
              {to ? <Link to={to}>{printable(name)}</Link> : printable(name)}{" "}
              {kind && <span className="dim">{printable(kind)}</span>}
              {isMissing && <span className="pill yellow">not found</span>}
            </dd>
          </div>
        ))}
      </dl>

      <h3>Last change {time && !left && <span className="dim">at {time}</span>}</h3>
      {previousJson === undefined ? (
        <p className="dim">
          {changedAt === undefined || left
            ? "None since this table was opened. The next will show here."
            : "It appeared, and has not changed since."}
        </p>
      ) : (
        <Difference before={previousJson} after={json} />
      )}

      {objects.map(
        ({ path, value, resource }) =>
          value && (
            <details key={path} open={objects.length <= 4 || path === objects[0]?.path}>
              <summary>
                <code>{printable(path)}</code>{" "}
                {resource && <span className="dim">{printable(`${resource.kind} ${resource.metadata.name}`)}</span>}
              </summary>
              <Json value={value} label={path} />
            </details>
          ),
      )}
    </>
  );
});
