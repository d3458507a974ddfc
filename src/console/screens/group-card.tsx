import { useState } from "react";
import { idOfName } from "../../../api/addresses.ts";
import type { GroupReport } from "../../../api/groups.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { elapsed, recordName } from "../../tables/groups.ts";
import { printable } from "../../tables/words.ts";
import { Figures } from "../parts/figures.tsx";
import { Link } from "../parts/link.tsx";
import { amount, figure } from "../parts/text.tsx";
import { placeOfRecord } from "../place.ts";

/** Of members, and of failing records. A report has up to 100 of each. */
const FIRST_LISTED = 8;

export function GroupCard({ report, source }: { report: GroupReport; source: string | undefined }) {
  const { group, workspace, topic, selectors, lag, oldest, counts, members, held, failing, lapsed } = report;
  const [isWhole, setWhole] = useState(false);
  const most = isWhole ? undefined : FIRST_LISTED;
  const link = (record: { workspace: string; name: string }, tab?: string) => (
    <Link to={placeOfRecord(record.workspace, topic, idOfName(record.name), tab)}>
      {printable(recordName(record, workspace))}
    </Link>
  );
  const rest = (shown: number, total: number) =>
    total > shown && <p className="dim small rest">and {figure(total - shown)} more</p>;

  return (
    <article className="card" aria-label={`Group ${group}`}>
      <header>
        <h2>{printable(group)}</h2>
        <Verdict report={report} />
        <p className="dim end">
          <Link to={{ view: "workspace", workspace, topic }}>
            {printable(workspace)} · {topic}
          </Link>
          {source !== undefined && isGlob(workspace) && ` on ${printable(source)}`}{" "}
          {selectors && <code>{printable(selectors)}</code>}
        </p>
      </header>
      {lapsed && <p className="remark yellow">It has missed a deletion, and is replayed once it has a member.</p>}
      <Figures
        className="inline"
        figures={[
          { label: "Members", value: figure(counts.members), isBad: counts.members === 0 },
          { label: "Lag", value: figure(lag) },
          { label: "Held", value: figure(counts.held) },
          { label: "Failing", value: figure(counts.failing), isBad: counts.failing > 0 },
          { label: "Requeued", value: figure(counts.requeued) },
        ]}
      />
      {oldest && (
        <p className="dim rest">
          The oldest unfinished record is {link(oldest, "explain")}, for {elapsed(oldest.ageMs)}.
        </p>
      )}

      {members.length > 0 && (
        <table className="list" aria-label="Members">
          <thead>
            <tr>
              <th scope="col">Member</th>
              <th scope="col">Holds</th>
              <th scope="col" className="number">
                Last heard
              </th>
            </tr>
          </thead>
          <tbody>
            {members
              .toSorted((a, b) => a.name.localeCompare(b.name))
              .slice(0, most)
              .map(({ name, holds, silentMs }, index) => {
                const own = held.filter(({ member }) => member === name).slice(0, most);
                return (
                  <tr key={String(index)}>
                    <th scope="row">{printable(name)}</th>
                    <td>
                      <div className="chips">
                        {holds === 0 && <span className="dim">nothing</span>}
                        {own.map((record) => (
                          <span key={`${record.workspace} ${record.name}`}>
                            {link(record)} <span className="dim">for {elapsed(record.heldMs)}</span>
                          </span>
                        ))}
                        {holds > own.length && (
                          <span className="dim">
                            {own.length > 0 ? `and ${figure(holds - own.length)} more` : amount(holds, "record")}
                          </span>
                        )}
                      </div>
                    </td>
                    <td className="number">{elapsed(silentMs)} ago</td>
                  </tr>
                );
              })}
          </tbody>
        </table>
      )}
      {rest(members.slice(0, most).length, counts.members)}

      {failing.length > 0 && <h3 className="band">Failing records</h3>}
      {failing.length > 0 && (
        <ul className="failures">
          {failing.slice(0, most).map(({ attempts, error, member, terminal, retryInMs, ...record }) => (
            <li key={`${record.workspace} ${record.name}`}>
              <p>
                {link(record, "explain")}
                <span className={terminal ? "pill red" : "pill yellow"}>{terminal ? "given up" : "retrying"}</span>
                <span className="dim">
                  {amount(attempts, "failed attempt")}, the last in {printable(member)}
                  {retryInMs !== undefined && `; next in ${elapsed(retryInMs)}`}
                </span>
              </p>
              <pre>{error.split("\n").map(printable).join("\n")}</pre>
            </li>
          ))}
        </ul>
      )}
      {rest(failing.slice(0, most).length, counts.failing)}
      {!isWhole && Math.max(members.length, failing.length, held.length) > FIRST_LISTED && (
        <button type="button" className="more" onClick={() => setWhole(true)}>
          Show more
        </button>
      )}
    </article>
  );
}

function Verdict({ report: { lag, counts } }: { report: GroupReport }) {
  if (counts.failing > 0) return <span className="pill dot red">{figure(counts.failing)} failing</span>;
  if (counts.members === 0) return <span className="pill dot yellow">no member</span>;
  return <span className="pill dot green">{lag === 0 ? "up to date" : "at work"}</span>;
}
