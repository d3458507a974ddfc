import type { NamedRecord } from "../../../../api/groups.ts";
import { GATEWAY_URL } from "../../data/gateway.ts";
import { useSession } from "../../data/session.ts";
import { CopyButton } from "../../parts/copy-button.tsx";
import { snippetsOf } from "./snippet-texts.ts";

export function Snippets({ record, id }: { record: NamedRecord; id: string }) {
  const needsToken = useSession().caller.auth !== "none";
  return (
    <>
      {needsToken && (
        <p className="dim">
          Put your token in <code>TOKEN</code>. kubectl sends it only over HTTPS.
        </p>
      )}
      {snippetsOf({ ...record, id, url: GATEWAY_URL, needsToken }).map(([title, text]) => (
        <div key={title}>
          <h3>{title}</h3>
          <div className="code snippet">
            <CopyButton text={text} label={title} />
            <pre>{text}</pre>
          </div>
        </div>
      ))}
    </>
  );
}
