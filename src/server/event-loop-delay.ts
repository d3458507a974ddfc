import type { Metric, Telemetry } from "../../internal/runtime/telemetry.ts";

const DELAY: Metric = {
  name: "contractbus_event_loop_delay_seconds",
  help: "How late the process ran a timer, sampled ten times a second.",
};

const SAMPLE_EVERY_MS = 100;

/** A histogram keeps a stall that lies between two scrapes, and any number of scrapers see the same. */
export function meterEventLoopDelay(telemetry: Telemetry, signal: AbortSignal): void {
  const observe = telemetry.histogram(DELAY);
  let sampledAt = performance.now();
  const timer = setInterval(() => {
    const now = performance.now();
    observe(Math.max(0, now - sampledAt - SAMPLE_EVERY_MS) / 1_000);
    sampledAt = now;
  }, SAMPLE_EVERY_MS).unref();
  signal.addEventListener("abort", () => clearInterval(timer));
}
