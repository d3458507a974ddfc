// The Grafana dashboard. Each `{...}` in a query is narrowed to the chosen bus and sources.

interface Panel {
  readonly title: string;
  readonly unit?: "s" | "ops" | "bytes" | "percentunit";
  /** Each query, by the legend of its series. */
  readonly queries: Readonly<Record<string, string>>;
}

const BUS = 'namespace=~"$namespace", job=~"$job"';
const DATA_SOURCE = { type: "prometheus", uid: "$datasource" };
const GRID = { columns: 3, width: 8, height: 7 };

const perSecond = (metric: string, by: string): string => `sum by (${by}) (rate(${metric}{}[$__rate_interval]))`;
const perHour = (metric: string, by: string): string => `sum by (${by}) (increase(${metric}{}[1h]))`;
const perGroup = (metric: string): Panel["queries"] => ({
  "{{source}} {{group}} ({{id}})": `max by (source, group, id) (${metric}{})`,
});
const latency = (quantile: number): string =>
  `histogram_quantile(${quantile}, ${perSecond("contractbus_publish_latency_seconds_bucket", "le")})`;

const ROWS: Readonly<Record<string, readonly Panel[]>> = {
  Health: [
    {
      title: "Topics by state",
      queries: { "{{state}}": "sum by (state) (contractbus_topic_state{})" },
    },
    {
      title: "Leaders of each source",
      queries: { "{{source}}": "sum by (source) (contractbus_leader{})" },
    },
    {
      title: "Processes",
      queries: { ready: `sum(contractbus_ready{${BUS}})`, connected: `sum(contractbus_nats_connected{${BUS}})` },
    },
  ],
  Subscribers: [
    { title: "Waiting requests", queries: { "{{source}}": "sum by (source) (contractbus_watch_waiting{})" } },
    {
      title: "Replies",
      unit: "ops",
      queries: { "{{result}}": perSecond("contractbus_watch_replies_total", "result") },
    },
    {
      title: "Bytes sent each second",
      unit: "bytes",
      queries: { "{{source}}": perSecond("contractbus_watch_sent_bytes_total", "source") },
    },
  ],
  Groups: [
    { title: "Records that a group has not finished", queries: perGroup("contractbus_group_lag_records") },
    { title: "Age of a group's oldest record", unit: "s", queries: perGroup("contractbus_group_oldest_seconds") },
    { title: "Failing records", queries: perGroup("contractbus_group_failing_records") },
    {
      title: "Failed attempts",
      unit: "ops",
      queries: { "{{kind}}": perSecond("contractbus_group_failures_total", "kind") },
    },
    { title: "Members", queries: { "{{source}}": "sum by (source) (contractbus_group_members{})" } },
  ],
  Publishing: [
    {
      title: "Writes to the stream",
      unit: "ops",
      queries: { "{{result}}": perSecond("contractbus_publishes_total", "result") },
    },
    { title: "From change to acknowledgement", unit: "s", queries: { p50: latency(0.5), p99: latency(0.99) } },
    {
      title: "Retries",
      unit: "ops",
      queries: { "{{source}}": perSecond("contractbus_publish_retries_total", "source") },
    },
    { title: "Queue depth", queries: { "{{source}} {{topic}}": "sum by (source, topic) (contractbus_queue_depth{})" } },
    {
      title: "Queue age",
      unit: "s",
      queries: { "{{source}} {{topic}}": "max by (source, topic) (contractbus_queue_age_seconds{})" },
    },
    {
      title: "Upsets in the last hour",
      queries: {
        "new terms": perHour("contractbus_terms_total", "job"),
        "foreign writes": perHour("contractbus_foreign_writes_total", "job"),
        "stream repairs": `sum by (job) (increase(contractbus_stream_repairs_total{${BUS}}[1h]))`,
      },
    },
  ],
  Sources: [
    {
      title: "Watches that are not ready",
      queries: {
        "{{source}} {{resource}} {{state}}": 'sum by (source, resource, state) (contractbus_watches{state!="ready"})',
      },
    },
    {
      title: "Time since last contact",
      unit: "s",
      queries: { "{{source}} {{resource}}": "max by (source, resource) (contractbus_watch_silence_seconds{})" },
    },
    {
      title: "Lists and drift in the last hour",
      queries: {
        "{{cause}}": perHour("contractbus_lists_total", "cause"),
        "drifted objects": perHour("contractbus_drift_total", "job"),
      },
    },
  ],
  Records: [
    { title: "Records", queries: { "{{source}} {{topic}}": "max by (source, topic) (contractbus_records{})" } },
    {
      title: "Not sent whole",
      queries: {
        "{{topic}} unreadable": "sum by (topic) (contractbus_unreadable_objects{})",
        "{{topic}} truncated in the last hour": perHour("contractbus_truncated_records_total", "topic"),
      },
    },
    {
      title: "Workspaces past their quota",
      queries: { "{{source}}": "sum by (source) (contractbus_workspaces_over_quota{})" },
    },
    { title: "Left out", queries: { "{{topic}} {{reason}}": "sum by (topic, reason) (contractbus_excluded{})" } },
  ],
  "Writes and pollers": [
    {
      title: "Write requests",
      unit: "ops",
      queries: { "{{verb}} {{result}}": perSecond("contractbus_commands_total", "verb, result") },
    },
    {
      title: "Mooncake polls",
      unit: "ops",
      queries: { "{{outcome}}": `${perSecond("contractbus_mooncake_polls_total", "outcome")} > 0` },
    },
    {
      title: "Cache poller",
      unit: "ops",
      queries: {
        "scrape {{result}}": `${perSecond("contractbus_cache_scrapes_total", "result")} > 0`,
        "write {{result}}": perSecond("contractbus_cache_status_writes_total", "result"),
      },
    },
  ],
  Process: [
    {
      title: "Event loop delay, p99",
      unit: "s",
      queries: {
        "{{instance}}": `histogram_quantile(0.99, sum by (instance, le) (rate(contractbus_event_loop_delay_seconds_bucket{${BUS}}[$__rate_interval])))`,
      },
    },
    { title: "Memory", unit: "bytes", queries: { "{{instance}}": `process_resident_memory_bytes{${BUS}}` } },
    {
      title: "CPU, of one core",
      unit: "percentunit",
      queries: { "{{instance}}": `rate(process_cpu_seconds_total{${BUS}}[$__rate_interval])` },
    },
    {
      title: "Event loop lag, p99",
      unit: "s",
      queries: { "{{instance}}": `nodejs_eventloop_lag_p99_seconds{${BUS}}` },
    },
  ],
};

export function dashboard(): object {
  return {
    uid: "contractbus",
    title: "contractbus",
    schemaVersion: 39,
    refresh: "30s",
    time: { from: "now-3h", to: "now" },
    graphTooltip: 1,
    templating: {
      list: [
        { name: "datasource", type: "datasource", query: "prometheus" },
        // Outside Kubernetes there is no such label, which only `.*` matches.
        { ...variable("namespace", "contractbus_ready"), allValue: ".*" },
        variable("job", 'contractbus_ready{namespace=~"$namespace"}'),
        variable("source", `contractbus_leader{${BUS}}`),
      ],
    },
    panels: panels().map((panel, index) => ({ id: index + 1, ...panel })),
  };
}

function variable(name: string, series: string): object {
  const query = `label_values(${series}, ${name})`;
  const current = { text: "All", value: "$__all" };
  return { name, type: "query", datasource: DATA_SOURCE, query, refresh: 2, multi: true, includeAll: true, current };
}

function panels(): object[] {
  const { columns, width: w, height: h } = GRID;
  const laidOut: object[] = [];
  let top = 0;
  for (const [title, row] of Object.entries(ROWS)) {
    laidOut.push({ type: "row", title, gridPos: { x: 0, y: top++, w: columns * w, h: 1 } });
    for (const [index, panel] of row.entries()) {
      const gridPos = { x: (index % columns) * w, y: top + Math.floor(index / columns) * h, w, h };
      laidOut.push({ ...timeSeries(panel), gridPos });
    }
    top += Math.ceil(row.length / columns) * h;
  }
  return laidOut;
}

function timeSeries({ title, unit, queries }: Panel): object {
  return {
    type: "timeseries",
    title,
    datasource: DATA_SOURCE,
    fieldConfig: { defaults: { unit: unit ?? "short", min: 0, noValue: "none" }, overrides: [] },
    targets: Object.entries(queries).map(([legendFormat, query], index) => ({
      refId: "ABC"[index],
      legendFormat,
      expr: narrowed(query),
    })),
  };
}

/** A selector that names the bus already is of a metric that has no `source`. */
function narrowed(query: string): string {
  return query.replace(/\{([^}]*)\}/g, (whole, own: string) =>
    own === BUS ? whole : `{${[BUS, 'source=~"$source"', own].filter(Boolean).join(", ")}}`,
  );
}
