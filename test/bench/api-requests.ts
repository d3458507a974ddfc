export interface ApiRequests {
  readonly reviews: number;
  readonly others: number;
}

/**
 * The requests of service accounts so far, from kube-apiserver's /metrics. Its own requests and an administrator's fall
 * under other flow schemas. A watch counts when it starts, and a request that was refused with 429 counts too.
 */
export function apiRequestsOf(metrics: string): ApiRequests {
  const sum = (series: RegExp): number =>
    metrics.split("\n").reduce((total, line) => total + (series.test(line) ? Number(line.split(" ").at(-1)) : 0), 0);
  const all = sum(/^apiserver_flowcontrol_(dispatched|rejected)_requests_total\{.*flow_schema="service-accounts"/);
  const reviews = sum(/^apiserver_request_total\{.*[{,]resource="\w+reviews"/);
  return { reviews, others: all - reviews };
}
