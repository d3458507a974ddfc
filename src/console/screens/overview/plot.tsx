import "uplot/dist/uPlot.min.css";
import { useEffect, useRef, useState } from "react";
import UPlot from "uplot";
import { figure } from "../../parts/text.tsx";
import { HISTORY_S, type Sample } from "./history.ts";

const HEIGHT = 170;
const SHORTEST_S = 30;
/** Each is clear on both themes. */
const COLOURS = ["#5b7cfa", "#e0792b", "#18a58a", "#c765d6", "#a8960f", "#e5577a", "#2aa3d8", "#8a8f9c"];
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export function colourOf(index: number): string | undefined {
  return COLOURS[index % COLOURS.length];
}

interface Props {
  readonly title: string;
  readonly topics: readonly string[];
  readonly samples: readonly Sample[];
  readonly of: "records" | "rates";
}

/** One line for each topic. The table beside it is its legend, and has the latest figures as text. */
export function Plot({ title, topics, samples, of }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<UPlot>();
  const [pointed, setPointed] = useState<number>();
  const lines = topics.length;
  useEffect(() => {
    const element = box.current;
    if (!element) return;
    const made = new UPlot(optionsOf(element, lines, of, setPointed), undefined, element);
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    sizes.observe(element);
    setPlot(made);
    return () => {
      sizes.disconnect();
      made.destroy();
    };
  }, [lines, of]);
  useEffect(() => {
    if (plot?.series.length !== topics.length + 1) return;
    const series = topics.map((topic) => samples.map((sample) => sample[of].get(topic) ?? null));
    plot.setData([samples.map(({ time }) => time), ...series]);
  }, [plot, topics, samples, of]);

  const sample = pointed === undefined ? undefined : samples[pointed];
  return (
    <figure className="plot">
      <figcaption>{title}</figcaption>
      <div ref={box} role="img" aria-label={`${title}, over the last minutes`} />
      {sample && (
        <div className="readout">
          <strong>{new Date(sample.time * 1_000).toLocaleTimeString()}</strong>
          {topics.map((topic, index) => {
            const value = sample[of].get(topic);
            return (
              <div key={topic}>
                <span className="swatch" style={{ background: colourOf(index) }} />
                {topic} <span>{value === undefined ? "-" : figure(value)}</span>
              </div>
            );
          })}
        </div>
      )}
    </figure>
  );
}

function optionsOf(
  element: HTMLElement,
  lines: number,
  of: Props["of"],
  onPoint: (index?: number) => void,
): UPlot.Options {
  // A canvas knows no style sheet, so the theme's colours are read at each drawing.
  const style = getComputedStyle(element);
  const axis: UPlot.Axis = {
    stroke: () => style.color,
    font: `11px ${style.fontFamily}`,
    ticks: { show: false },
    grid: { stroke: () => style.borderTopColor, width: 1 },
  };
  const clock = (time: number): string => new Date(time * 1_000).toTimeString().slice(0, 8);
  const steps = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));
  return {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [10, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)] },
    scales: {
      x: {
        range: (_, first, last) => [Math.max(last - HISTORY_S, Math.min(first, last - SHORTEST_S)), last],
      },
      y: { range: (_, __, most) => [0, Math.max(2, Math.ceil((most ?? 0) * 1.15))] },
    },
    axes: [
      { ...axis, grid: { show: false }, size: 26, space: 90, values: (_, times) => times.map(clock) },
      { ...axis, size: 44, incrs: steps, values: (_, values) => values.map((value) => SHORT.format(value)) },
    ],
    series: [
      {},
      ...Array.from({ length: lines }, (_, index) => ({
        stroke: colourOf(index),
        fill: of === "rates" ? `${colourOf(index)}1a` : undefined,
        width: 1.75,
        points: { show: false },
      })),
    ],
  };
}
